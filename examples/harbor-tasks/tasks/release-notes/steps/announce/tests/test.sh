#!/bin/sh
reward=0
[ "$(head -n 1 /app/NOTES.md)" = "# 1.10.0" ] && grep -qxF -- "- Faster search" /app/NOTES.md && reward=1
echo $reward >/logs/verifier/reward.txt
