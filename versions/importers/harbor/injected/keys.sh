#!/bin/bash
# Types the commands of a solution.yaml into tmux, as Terminal-Bench does. They follow these functions.
tmux new-session -x 160 -y 40 -d -s agent

# press SECONDS KEYS...: types, and then waits that long.
press() {
    tmux send-keys -t agent -- "${@:2}"
    sleep "$1"
}

# run SECONDS COMMAND: types, and waits at most that long for the command to end.
run() {
    tmux send-keys -t agent -- "$2" '; tmux wait -S done' Enter
    timeout "$1" tmux wait done || exit
}

# The tests' terminal takes 3 seconds to open, in which the last command goes on.
trap 'sleep 3; tmux capture-pane -p -S - -t agent' EXIT
