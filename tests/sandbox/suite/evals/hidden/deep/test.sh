grep -qx fixed code.txt
