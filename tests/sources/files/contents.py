from mccmon.sources.batch import Messages


def items(parts):
    """Each line of JSON as bytes, and each row as a tuple."""
    found = []
    for part in parts:
        if isinstance(part, Messages):
            spans = zip(part.value.start, part.value.length, strict=True)
            found += (part.data[start : start + length].tobytes().strip() for start, length in spans)
        else:
            found += zip(*(column.to_pylist() for column in part.table.columns), strict=True)
    return found
