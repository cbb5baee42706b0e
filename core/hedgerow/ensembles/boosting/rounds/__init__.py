"""Whole rounds of gradient boosting in compiled code, which `booster.Booster` calls for many rounds at a time.

loop           a round: draw the rows, grow a tree for each score, total the losses. Read it first.
state          the memory that it reads and writes
formulas       each loss, and its Newton targets
elementary     an exponential and a logarithm that the compiler vectorises
row_samples    the rows of a round
leaves         the value of each leaf
scores         adds a tree to the raw scores of training and validation rows
store          where trees are written until Python collects them
"""
