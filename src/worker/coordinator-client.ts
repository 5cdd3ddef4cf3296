import type { Level, Logger } from '../platform/logger.js';
import type { CoordinatorApi, NodeSettings, Notice } from '../protocol/membership.js';
import type { RpcConnection } from '../transport/rpc.js';
import type { CoordinatorSession } from './coordinator-session.js';

/** Reaches whichever coordinator the job has now. With none in touch, messages go to the node's own log. */
export class CoordinatorClient {
  session: CoordinatorSession | undefined;

  constructor(
    /** Those of the latest invitation, or before that the node's own. */
    public settings: NodeSettings,
    private readonly isRemote: boolean,
    readonly log: Logger,
  ) {}

  /** The connection, while the node holds its lease. */
  get leased(): RpcConnection<CoordinatorApi> | undefined {
    return this.session?.holdsLease() ? this.session.connection : undefined;
  }

  /** The connection, once this coordinator has assigned the job that runs here. */
  get assigned(): RpcConnection<CoordinatorApi> | undefined {
    return this.session?.hasAssigned ? this.session.connection : undefined;
  }

  readonly notice = (notice: Notice): void => {
    this.leased?.notify('notice', notice);
    this.logIfNeeded(
      notice.kind === 'warning' || notice.kind === 'failure' ? 'warn' : 'info',
      notice.message,
    );
    this.reportSoon();
  };

  readonly warn = (message: string): void => this.notice({ kind: 'warning', message });

  /** Reports a fault that waiting cannot cure. */
  readonly fault = (message: string): void => {
    this.leased?.notify('fault', message);
    this.logIfNeeded('error', message);
  };

  /** Brings the next heartbeat forward. */
  readonly reportSoon = (): void => this.session?.heartbeatSoon();

  /** A local node shares its coordinator's log, which must not get a message twice. */
  private logIfNeeded(level: Level, message: string): void {
    if (this.isRemote || !this.leased) this.log(level, message);
  }
}
