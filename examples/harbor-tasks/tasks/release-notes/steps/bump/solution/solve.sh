#!/bin/sh
echo 1.10.0 >VERSION
