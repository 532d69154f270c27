#!/bin/sh
if [ "$(tr -d ' \n' </app/errors.txt)" = 2 ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
