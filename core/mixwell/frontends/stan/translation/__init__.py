"""Translates a program into model text where it can, so that its structure is used as model text's is.

`interpreter` runs the program on symbols and leaves a `Tape`. `sites` finds each parameter's prior in it, and
`printing` writes the text. `agreement` checks that against the program's own density.
"""
