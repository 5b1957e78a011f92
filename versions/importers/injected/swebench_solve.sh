#!/bin/sh
git apply --whitespace=nowarn /solution/gold.patch || patch --batch --forward --fuzz=5 -p1 -i /solution/gold.patch
