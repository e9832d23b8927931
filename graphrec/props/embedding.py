"""The product of a sparse row and a dense embedding table, which is the first layer of MIML and of the MLP."""

import numpy as np

from graphrec.domain.arrays import Floats
from graphrec.jit import compile_fastmath_loop_kernel
from graphrec.learning.sparse_products import CsrArrays


@compile_fastmath_loop_kernel
def add_embedding(rows: CsrArrays, row: int, table: Floats, output: Floats, output_row: int) -> None:
    """Compute `output[output_row] += rows[row] @ table`, unrolled by four entries to save loads and stores."""
    starts, columns, values = rows
    last_entry = starts[row + 1] - 1
    zero = np.float32(0)
    for entry0 in range(starts[row], last_entry + 1, 4):
        # Past the end of the row, an entry repeats the last one with a value of zero.
        entry1 = min(entry0 + 1, last_entry)
        entry2 = min(entry0 + 2, last_entry)
        entry3 = min(entry0 + 3, last_entry)
        value0 = values[entry0]
        value1 = values[entry1] if entry1 > entry0 else zero
        value2 = values[entry2] if entry2 > entry1 else zero
        value3 = values[entry3] if entry3 > entry2 else zero
        column0, column1, column2, column3 = columns[entry0], columns[entry1], columns[entry2], columns[entry3]
        for i in range(table.shape[1]):
            output[output_row, i] += (
                value0 * table[column0, i]
                + value1 * table[column1, i]
                + value2 * table[column2, i]
                + value3 * table[column3, i]
            )
