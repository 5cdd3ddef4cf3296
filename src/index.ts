// The public API. What is exported here keeps working in every later release.
export { z } from 'zod';
export { seededRandom } from './platform/random.js';
export { topology, type Stream, type TopologyBuilder } from './topology/builder.js';
export type * from './topology/context.js';
export { declarePart, type Declaration, type OptionsOf } from './topology/declaration.js';
export { Rejection, RetryLater } from './topology/failures.js';
export type { Topology } from './topology/graph.js';
export type {
  LogOptions,
  OperatorOptions,
  SinkOptions,
  SourceOptions,
  TopologyOptions,
} from './topology/options.js';
export { defineOperator, defineSink, defineSource } from './topology/parts.js';
export type {
  Implementation,
  Operator,
  OperatorSpec,
  SampleMessage,
  Simulator,
  Sink,
  SinkSpec,
  Source,
  SourceSpec,
  StateSpec,
} from './topology/parts.js';
export { emitEach } from './topology/emit-each.js';
export { volatile } from './topology/rxjs/wrappers.js';
export { decodeText } from './platform/text.js';
export { openBlobStore } from './storage/blobs/open.js';
export type { BlobStore } from './storage/blob-store.js';
export { openTableStore } from './storage/tables/open.js';
export type { TableStore } from './storage/tables/table-store.js';
export { connectPostgres, type PostgresDatabase, type SqlStatement } from './storage/postgres.js';
export { makeFolder, syncFolder } from './platform/files.js';
export * as mqtt from './transport/mqtt/index.js';
