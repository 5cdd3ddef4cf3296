// Keeps a connection, a session and a subscription with an OPC UA server. After an outage it resumes as many of them
// as the server has kept.
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { SourceContext, z } from 'freshet';
import type { Reading } from '../reading.js';
import { readSetting, type setting } from '../sinks/settings.js';
import { causeOf, pause } from './device.js';
import type { Client, Library, Session } from './opcua-library.js';
import { LIFETIME_MS, Subscription, type SubscriptionHost } from './opcua-subscription.js';
import { NodeValues, type OpcUaNode } from './opcua-values.js';

const RETRY_MS = { first: 250, longest: 5_000 };
const MODES = { encrypt: 'SignAndEncrypt', sign: 'Sign', none: 'None' };

type Settings = SubscriptionHost['settings'] & {
  url: string;
  security: keyof typeof MODES;
  policy: string;
  login?: Record<'username' | 'password', z.output<typeof setting>>;
};

/** A fault that waiting cannot cure. */
class Refusal extends Error {}

export class OpcUaReader {
  private readonly host: SubscriptionHost;
  private readonly certificates: string;
  private client: Client | undefined;
  private session: Session | undefined;
  private subscription: Subscription | undefined;

  constructor(
    context: SourceContext<Reading>,
    library: Library,
    private readonly settings: Settings,
    nodes: readonly OpcUaNode[],
  ) {
    this.host = { context, library, settings, nodes, values: new NodeValues(context, library, nodes) };
    this.certificates = join(context.storeDir, 'opcua');
  }

  async run(): Promise<void> {
    const { context, values } = this.host;
    const { signal } = context;
    context.onStop(() => this.close());
    let retryMs = RETRY_MS.first;
    while (!signal.aborted) {
      try {
        const { session, subscription } = await this.connect();
        for (;;) {
          await context.room();
          signal.throwIfAborted();
          await subscription.receive(session);
          values.reportProblems();
          context.setConnected(true);
          retryMs = RETRY_MS.first;
        }
      } catch (error) {
        if (!signal.aborted) this.report(error);
      }
      await (signal.aborted ? this.close() : this.disconnect());
      await pause(retryMs, signal);
      retryMs = Math.min(2 * retryMs, RETRY_MS.longest);
    }
  }

  private async connect(): Promise<{ session: Session; subscription: Subscription }> {
    const { context } = this.host;
    const identity = await this.identity();
    await mkdir(this.certificates, { recursive: true, mode: 0o700 });
    context.signal.throwIfAborted();
    const client = this.createClient();
    await client.connect(this.settings.url).finally(() => (this.client = client));
    context.signal.throwIfAborted();

    const session = await this.resumeOrCreateSession(client, identity);
    const former = this.subscription;
    if (former && (former.hasEnded || !former.hasQueues))
      context.warnOfLoss(
        'the server did not keep the changes of an outage, so only the newest values were read',
      );
    const subscription = former?.hasEnded === false ? former : await Subscription.create(session, this.host);
    return { session, subscription: (this.subscription = subscription) };
  }

  private async resumeOrCreateSession(client: Client, identity: object): Promise<Session> {
    const { session: former, subscription } = this;
    const isResumed =
      former &&
      (await client.reactivateSession(former).then(
        () => true,
        () => false,
      ));
    if (isResumed && subscription?.hasEnded === false) return former;
    // This frees the server of whatever is left of the subscription.
    if (isResumed) await former.close(true);
    const session = (this.session = await client.createSession(identity));
    if (subscription) subscription.hasEnded ||= !(await subscription.transferTo(session));
    return session;
  }

  private async identity(): Promise<object> {
    const { UserTokenType } = this.host.library;
    const { login } = this.settings;
    if (!login) return { type: UserTokenType.Anonymous };
    try {
      const [userName, password] = await Promise.all([login.username, login.password].map(readSetting));
      return { type: UserTokenType.UserName, userName, password };
    } catch (error) {
      throw new Refusal(causeOf(error));
    }
  }

  /** Each client reads the certificates anew, so one that the user has just trusted counts at the next attempt. */
  private createClient(): Client {
    const { OPCUAClient, OPCUACertificateManager } = this.host.library;
    const { security, policy, timeoutMs } = this.settings;
    return OPCUAClient.create({
      applicationName: 'Freshet',
      // This must match the certificate, which outlives a container's host name.
      applicationUri: 'urn:freshet:client',
      clientCertificateManager: new OPCUACertificateManager({
        rootFolder: this.certificates,
        automaticallyAcceptUnknownCertificate: false,
        disableFileWatchers: true,
      }),
      securityMode: MODES[security],
      securityPolicy: security === 'none' ? 'None' : policy,
      // A server often knows itself by another name than its clients do.
      endpointMustExist: false,
      connectionStrategy: { maxRetry: 0 },
      keepPendingSessionsOnDisconnect: true,
      requestedSessionTimeout: LIFETIME_MS,
      defaultTransactionTimeout: timeoutMs,
    });
  }

  private report(error: unknown): void {
    const { context } = this.host;
    const cause = causeOf(error);
    const remedy = this.remedyFor(cause);
    const message = `${this.settings.url}: ${cause}${remedy ? `: ${remedy}` : ''}`;
    context.setConnected(false, message);
    if (remedy || error instanceof Refusal) context.fail(message);
  }

  /** The library's errors carry their status code only in their text. */
  private remedyFor(cause: string): string | undefined {
    const path = (name: string): string => join(this.certificates, name);
    if (/server Certificate verification failed/.test(cause))
      return `if you trust the server, move its certificate from ${path('rejected')} to ${path('trusted/certs')}`;
    if (/BadSecurityChecksFailed|BadCertificate/.test(cause))
      return `have the server trust ${path('own/certs/client_certificate.pem')}`;
    if (/BadUserAccessDenied|BadIdentityToken|user token policy/i.test(cause))
      return 'check the option login';
    if (/Cannot find an Endpoint|BadSecurity(Mode|Policy)Rejected/i.test(cause))
      return 'set security and policy to a pair that the server offers';
    return undefined;
  }

  /** Leaves the session on the server, to be resumed. */
  private async disconnect(): Promise<void> {
    const { client } = this;
    this.client = undefined;
    await client?.disconnect().catch(() => {});
  }

  private async close(): Promise<void> {
    const { session } = this;
    this.session = undefined;
    // A server that is out of reach ends the session by itself.
    await session?.close(true).catch(() => {});
    await this.disconnect();
  }
}
