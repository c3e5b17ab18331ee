# A GitHub Actions workflow for a repository that keeps specs in specs/ and their C in generated/.
# Copy it to .github/workflows/, and pin convgen in requirements-kernels.txt, by its git URL and
# commit or by the path of a wheel. Another version of convgen may write other C.
#
# Runners differ, and some lack AVX-512. On those, the results of AVX-512 C are checked all the same,
# over a software form of its instructions. Speed can be checked only for the runner's own CPU.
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

      # The branch to be merged into writes its C for this runner, with the convgen that it pins.
      - name: No kernel is slower on this runner's CPU
        if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          base="$RUNNER_TEMP/base"
          git worktree add "$base" "$BASE"
          test -d "$base/specs" -a -f "$base/requirements-kernels.txt" || exit 0
          python -m venv "$base.venv"
          (cd "$base" && "$base.venv/bin/pip" install -r requirements-kernels.txt)
          "$base.venv/bin/convgen" generate "$base/specs" -o "$base.c" --target native
          convgen bench specs --threads 1 --sources "$base.c" --save reports/bench.json

      - uses: actions/upload-artifact@v4
        if: always()
        with: {name: reports, path: reports}
