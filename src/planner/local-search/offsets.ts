/** Where each run starts, if runs of these lengths are laid end to end, and then where the last one ends. */
export function offsets(lengths: number[]): Int32Array {
  const starts = new Int32Array(lengths.length + 1);
  lengths.forEach((length, at) => (starts[at + 1] = starts[at]! + length));
  return starts;
}
