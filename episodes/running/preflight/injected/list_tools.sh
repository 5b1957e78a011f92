# Starts the MCP server that the arguments name, asks for its tools, and prints all that it says.
trap '' PIPE
folder=$(mktemp -d) && mkfifo "$folder/in" "$folder/out" || exit
"$@" <"$folder/in" >"$folder/out" &
server=$!
exec 3>"$folder/in" 4<"$folder/out"

ask() {
    printf '{"jsonrpc":"2.0","id":"%s","method":"%s","params":%s}\n' "$1" "$2" "$3" >&3 2>/dev/null
    while IFS= read -r line <&4; do
        printf '%s\n' "$line"
        case $line in *\""$1"\"*\"result\"* | *\"result\"*\""$1"\"* | *\""$1"\"*\"error\"* | *\"error\"*\""$1"\"*) return ;; esac
    done
    printf '%s' "$line"
    wait "$server"
    exit
}

ask coldbench-hello initialize '{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"coldbench","version":"1"}}'
printf '{"jsonrpc":"2.0","method":"notifications/initialized"}\n' >&3 2>/dev/null
ask coldbench-tools tools/list '{}'
