#!/bin/sh
complete=0 ordered=0
[ "$(sort /app/order.txt | xargs)" = "beans tea" ] && complete=1
[ "$(xargs </app/order.txt)" = "beans tea" ] && ordered=1
echo "{\"complete\": $complete, \"ordered\": $ordered}" >/logs/verifier/reward.json
