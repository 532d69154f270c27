#!/bin/sh
awk '$3 >= 500' access.log | wc -l >errors.txt
