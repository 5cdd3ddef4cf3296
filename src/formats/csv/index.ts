export { type Cell, cellReader, survey, type Trait } from './cells.js';
export { findLayout, timeReader } from './layout.js';
export { fromRowMessage } from './row-message.js';
export { type CsvLine, type CsvSplitter, loadCsvSplitter } from './split.js';
export { checkWidth, columnOf, findTable, inLine, type Table } from './table.js';
export { withUnits } from './units.js';
