"""The job store. Redis holds the truth, and every change to it is one atomic call of the script in `lua/`.
Draws, data and outputs are immutable blobs, which are written before the call that refers to them."""
