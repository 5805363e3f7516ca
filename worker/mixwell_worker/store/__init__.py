"""The job store. Redis holds the truth; every change to it is one atomic call of the Lua script here."""
