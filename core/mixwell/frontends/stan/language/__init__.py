"""Reading a Stan program: its tokens and its syntax tree. Nothing here loads stanli."""
