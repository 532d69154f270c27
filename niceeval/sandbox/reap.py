"""Ends a tree of processes. It is a shell script, since a sandbox need not hold anything more."""

from collections.abc import Iterable
from shlex import quote

# A process is caught by a variable that it inherited, by its parent or by its session, so a daemon
# has to shed all three to get away. Each is stopped when found: it cannot fork while we look on.
# Some builds of BusyBox's grep need -z to read past a NUL, and the others refuse it.
_SCRIPT = """
if [ ! -e /proc/self/stat ]; then for pid in $spared; do kill -s KILL -- "-$pid"; done; fi
caught=' ' more=1 nul=-z
echo . | grep -qz . || nul=
while [ "$more" ]; do
  more= marked=$(grep $nul -l -s -F "$marks" /proc/[0-9]*/environ)
  for entry in /proc/[0-9]*; do
    pid=${entry#/proc/}
    case "$caught$spared" in *" $pid "*) continue; esac
    read -r line <"$entry/stat" || continue
    set -- ${line##*) }
    case "$marked$caught$spared" in *"$entry/"* | *" $2 "* | *" $4 "*)
      kill -s STOP "$pid"; caught="$caught$pid " more=1
    esac
  done
done
kill -s KILL $caught
for pid in $caught; do
  tries=200
  while read -r line <"/proc/$pid/stat" && [ $((tries -= 1)) -gt 0 ]; do
    case ${line##*) } in Z* | X*) break; esac
    sleep 0.01
  done
done
"""


def reap_script(marks: Iterable[str], parents: Iterable[int] = ()) -> str:
    """Kills processes with any `NAME=value` of `marks`, and all below them or below `parents`."""
    lines = "\n".join(marks)
    spared = "".join(f"{pid} " for pid in parents)
    return f"{{ marks={quote(lines)} spared='{spared}'{_SCRIPT}}} 2>/dev/null; true"
