"""Other samplers and their models. These modules run in `.venv-peers`, and import nothing of Mixwell's.

Each model takes the data that `benchmarks.suites` prepares, in which groups and classes count from 1.
"""
