from .options import Reading as Reading
from .reader import FileTable as FileTable
from .reader import read_batches as read_batches
from .reader import read_table as read_table
