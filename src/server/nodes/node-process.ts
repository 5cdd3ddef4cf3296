// What the server and a local node say to each other outside the broker, which may be down.
import type { BrokerSettings } from '../../api/context.js';
import type { Level } from '../../platform/logger.js';
import type { LinkSpec } from '../../transport/links.js';
import type { HangLimit } from '../../worker/watchdog/client.js';
import type { JobFolder } from '../job-folder.js';

/** The file descriptor on which a shared node finds its marker file. */
export const MARKER_FD = 4;

export type Print = (line: string, stream: 'stdout' | 'stderr') => void;

export interface LocalNodeConfig {
  id: string;
  address: string;
  dataDir: string;
  clusterKey: Uint8Array;
  broker: BrokerSettings;
  /** Several jobs may come to share the process. */
  isShared: boolean;
}

/** Tells a node to work for a job's coordinator. */
export interface HostOrder {
  folder: JobFolder;
  checkpointsUrl: string | undefined;
  /** The coordinator's address. */
  coordinator: string;
}

/** A local node as the server controls it. */
export interface NodeProcess {
  host(order: HostOrder): void;
  /** Resolves once the job has closed its logs, apart from those of the source steps in `keepSources`. */
  release(job: string, keepSources: string[]): Promise<void>;
  setLinks(links: LinkSpec[]): void;
  stop(): Promise<void>;
}

export interface NodeListener {
  /** `job` is absent if the message is about the node as a whole. */
  log: (level: Level, message: string, job?: string) => void;
  onFatal: (message: string) => void;
}

export type ToLocalNode =
  | { kind: 'start'; config: LocalNodeConfig }
  | { kind: 'host'; order: HostOrder }
  | { kind: 'release'; job: string; keepSources: string[]; call: number }
  | { kind: 'links'; links: LinkSpec[] }
  | { kind: 'arrived'; carried: number }
  | { kind: 'ping' | 'stop' };

export type FromLocalNode =
  | { kind: 'started' }
  | { kind: 'released'; call: number }
  | { kind: 'log'; level: Level; message: string; job: string | undefined }
  | { kind: 'print'; stream: 'stdout' | 'stderr'; text: string; job: string | undefined }
  | { kind: 'leak'; job: string; usedBytes: number }
  | { kind: 'fatal'; message: string }
  | { kind: 'carry'; carried: number; to: string; bytes: number }
  | { kind: 'pong'; limit: HangLimit | undefined };
