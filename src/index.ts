// The public API. Everything exported here must keep working in later releases.
export { z } from 'zod';
export { seededRandom } from './platform/random.js';
export { topology, type Stream, type TopologyBuilder } from './api/builder.js';
export type * from './api/context.js';
export { declarePart, type Declaration, type OptionsOf } from './api/declaration.js';
export { findPackage } from './api/externals.js';
export { Rejection, RetryLater } from './platform/errors.js';
export type { Topology } from './api/graph.js';
export type { JoinLatestOptions, JoinWithinOptions, Timed } from './api/join.js';
export type {
  LogOptions,
  OperatorOptions,
  SinkOptions,
  SourceOptions,
  TopologyOptions,
} from './api/options.js';
export { defineOperator, defineSink, defineSource } from './api/parts.js';
export type {
  Implementation,
  OpenAlert,
  Operator,
  OperatorSpec,
  SampleMessage,
  Simulator,
  Sink,
  SinkSpec,
  Source,
  SourceSpec,
  StateSpec,
} from './api/parts.js';
export { emitEach } from './api/rxjs/emit-each.js';
export { volatile } from './api/rxjs/wrappers.js';
export { decodeText } from './platform/text.js';
export { openBlobStore } from './stores/blobs/open.js';
export type { BlobStore } from './stores/blob-store.js';
export { openTableStore } from './stores/tables/open.js';
export type { TableStore } from './stores/tables/table-store.js';
export { connectPostgres, type PostgresDatabase, type SqlStatement } from './stores/postgres.js';
export { makeFolder, replaceFileSync, syncFolder } from './platform/files.js';
export * as mqtt from './transport/mqtt/index.js';
