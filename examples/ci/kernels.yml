# A GitHub Actions workflow for a repository that keeps specs in specs/ and their C in generated/.
# Copy it to .github/workflows/, and pin convgen in requirements-kernels.txt, by its git URL and
# commit or by the path of a wheel. Another version of convgen may write other C.
name: kernels
on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - name: Install
        run: |
          sudo apt-get update
          sudo apt-get install -y qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
          pip install -r requirements-kernels.txt

      - name: The committed C is what the specs give
        run: convgen generate specs -o generated --check
      - name: The committed C is right
        run: convgen verify specs --sources generated --sanitize --junit reports/verify.xml
      - name: The specs are right on Arm too
        run: convgen verify specs --target neon --junit reports/neon.xml

      # Runners differ, so the baseline is measured on this one, from the branch to be merged into.
      - name: No kernel is slower
        if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          git worktree add "$RUNNER_TEMP/base" "$BASE"
          test -d "$RUNNER_TEMP/base/specs" || exit 0
          convgen bench "$RUNNER_TEMP/base/specs" --threads 1 --save reports/base.json
          convgen bench specs --threads 1 --baseline reports/base.json

      - uses: actions/upload-artifact@v4
        if: always()
        with: {name: reports, path: reports}
