"""The one tree grower. ID3, C4.5, CART, oblique trees, forests and boosting are settings of it.

ranking      each column as ranks and bins, once per fit
grower       steers `loop` from Python, and owns the memory that `state` describes
loop         examines waiting nodes and divides them, depth first or best first
survey       for boosting, a ceiling on each feature's gain, from all threads and by histogram subtraction
summary      a node's totals, impurity and answer
search       tries features in turn and picks the winner
  features, shortlist          which features to try
  histograms, sorted_rows, random_cuts      ways to sum a node's rows into ordered cells
  cuts, criteria               the best cut between cells
  categories, absolute, oblique, surrogates
splits       turns the winner into a test, and each row into a branch
partition    makes the children; `parting` moves the rows to two of them
passes       copy the bins, weights and targets of a node's rows
chores       shares surveys and passes among threads
export       the finished `Tree`
"""
