// A table that a topology imports travels in its bundle, as bytes.
declare module '*.csv' {
  const bytes: Uint8Array;
  export default bytes;
}
declare module '*.tsv' {
  const bytes: Uint8Array;
  export default bytes;
}
declare module '*.txt' {
  const bytes: Uint8Array;
  export default bytes;
}
