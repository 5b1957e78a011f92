# One of apt's JSON hooks: when an install can't be resolved, it says that only the shelf is there.
while IFS= read -r message <&"$APT_HOOK_SOCKET"; do
    case $message in
    *'"org.debian.apt.hooks.hello"'*)
        printf '{"jsonrpc":"2.0","id":0,"result":{"version":"0.1"}}\n\n' >&"$APT_HOOK_SOCKET"
        ;;
    *'"org.debian.apt.hooks.install.fail"'*)
        echo "N: This machine has no network: a package or version that is not on the shelf can't be installed." >&2
        ;;
    *'"org.debian.apt.hooks.bye"'*)
        break
        ;;
    esac
done
exit 0
