#!/bin/sh
if grep -qxF 1.10.0 /app/VERSION; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
