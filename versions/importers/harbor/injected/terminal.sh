#!/bin/sh
# terminal.sh COMMAND: types a command into a new login shell, as Terminal-Bench does in tmux.
# So the command has what the task or the agent put into /etc/profile, ~/.profile and ~/.bashrc.
printf '%s < /dev/null; exit\n' "unset HISTFILE; $1" | TERM=screen SHELL=/bin/bash bash --login --noediting -i
