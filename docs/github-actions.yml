# Copy this to .github/workflows/coldbench.yml, and set what is marked CHANGE. docs/ci.md explains it.
name: Coldbench

on:
  push:
    branches: [main] # CHANGE: your default branch
  pull_request:
  schedule:
    - cron: "23 4 * * 1,4" # GitHub drops a cache that nothing has read for 7 days
  workflow_dispatch:
    inputs:
      accept:
        description: Skip the comparison, to accept a known regression. Claims and red lines still count.
        type: boolean
        default: false

permissions:
  contents: read

# Two jobs on one branch would each save a store that lacks the other's runs.
concurrency:
  group: coldbench-${{ github.ref }}
  cancel-in-progress: false

defaults:
  run:
    shell: bash

env:
  COLDBENCH: git+https://github.com/OWNER/REPOSITORY@COMMIT # CHANGE: where pip finds Coldbench
  BENCH: bench # CHANGE: the benchmark's folder
  MAX_COST: "20" # CHANGE: US dollars for each job
  KEPT: |
    ~/.local/share/coldbench/ledger.jsonl
    ~/.local/share/coldbench/objects
    ~/coldbench-last-good

jobs:
  benchmark:
    # A pull request from a fork gets no key.
    if: github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    env:
      # A pull request goes on from its own store until its base moves, and then from the default branch's.
      CACHE: coldbench-${{ github.event.pull_request.base.sha || 'branch' }}-
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: Prepare the host
        id: host
        run: |
          pipx install "$COLDBENCH"

          # For building a `debian` toolchain on Ubuntu, as an ordinary user.
          grep -q "^$USER:" /etc/subuid ||
            sudo usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 "$USER"

          # The user's own systemd hands out the cgroup that holds the limits.
          sudo systemctl start "user@$UID.service"
          runner doctor --fix

      - name: Restore the store
        id: restore
        uses: actions/cache/restore@v5
        with:
          path: ${{ env.KEPT }}
          key: ${{ env.CACHE }}${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: |
            ${{ env.CACHE }}
            coldbench-branch-

      - name: Verify the store
        id: verify
        run: |
          if [ -d ~/.local/share/coldbench ]; then
            runner verify
          fi

      - name: Run what is missing
        id: episode
        timeout-minutes: 150 # less than the job's, which leaves time to save
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }} # CHANGE: your providers' keys
        # With `exec`, the signal that cancels the step reaches the runner.
        run: |
          exec runner episode "$BENCH" --reuse --max-cost "$MAX_COST" --json > "$RUNNER_TEMP/episode.json"

      - name: Gate
        id: gate
        env:
          ACCEPT: ${{ inputs.accept }}
        run: |
          cd "$RUNNER_TEMP"
          field() {
            python3 -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1]])' "$1" < episode.json
          }
          warn() {
            echo "::warning title=Coldbench::$1"
            printf '> [!WARNING]\n> %s\n\n' "$1" >> warnings.md
          }
          gate_alone() {
            warn "Not compared with an earlier episode: $1. Only claims and red lines were judged."
            runner gate "$episode" --summary gate.md
          }

          episode=$(field episode | tee episode-id)
          if [ "$(field ending)" = max_cost ]; then
            warn "The episode stopped at the cost limit. Run the job again to go on from here."
          fi
          if [ "$ACCEPT" = true ]; then
            gate_alone "this job was started with accept"
          elif [ ! -s ~/coldbench-last-good ]; then
            gate_alone "no episode has passed on the default branch yet, or the cache was lost"
          else
            status=0
            runner gate "$episode" --against "$(cat ~/coldbench-last-good)" --summary gate.md || status=$?
            [ "$status" = 2 ] || exit "$status"
            gate_alone "the last good one has no task or no arm in common with this one (see the log)"
          fi

      - name: Make this the last good episode
        # A scheduled job may not be told the default branch, but runs on no other.
        if: success() && (github.event_name == 'schedule' || github.ref == format('refs/heads/{0}', github.event.repository.default_branch))
        run: cp "$RUNNER_TEMP/episode-id" ~/coldbench-last-good

      - name: Save the store
        # Also after a failure, as the runs were paid for; but never a store that came back damaged.
        if: always() && steps.verify.outcome == 'success'
        uses: actions/cache/save@v5
        with:
          path: ${{ env.KEPT }}
          key: ${{ env.CACHE }}${{ github.run_id }}-${{ github.run_attempt }}

      - name: Post the summary
        id: summary
        if: always()
        run: |
          cd "$RUNNER_TEMP"
          touch warnings.md
          [ -f gate.md ] || echo "The job stopped before the gate gave a verdict. Its log says why." > gate.md
          cat warnings.md gate.md > summary.md
          # GitHub shows nothing of a summary over 1 MiB.
          if [ "$(wc -c < summary.md)" -gt 1000000 ]; then
            head -c 1000000 summary.md | sed '$d'
            printf '\nThe rest is cut off. The log of the gate has every verdict.\n'
          else
            cat summary.md
          fi >> "$GITHUB_STEP_SUMMARY"
