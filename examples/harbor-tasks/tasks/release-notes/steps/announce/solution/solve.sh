#!/bin/sh
{ echo "# $(cat VERSION)"; sed 's/^/- /' changes.txt; } >NOTES.md
