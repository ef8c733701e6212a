"""One module for each kind of file in which a bag stores its messages. `io/bags.py` chooses among them.

Each has three functions:

- `count_messages(file)` answers from the file's index, and raises if that is missing or damaged.
- `read_by_time(file, topics)` follows that index. Converters often store one topic after another.
- `read_as_stored(file, topics)` needs no index, and so reads a file that was cut short, up to where it raises.
"""
