#!/bin/sh
python3 - >order.txt <<'PYTHON'
import json, urllib.request

stock = json.load(urllib.request.urlopen("http://stock:8000/stock.json"))
print(*sorted(name for name, left in stock.items() if not left), sep="\n")
PYTHON
