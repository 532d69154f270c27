"""`exp --watch`: reruns what a saved file affects, and rescores where only assertions have changed."""
