// Loads node-opcua, and declares the part of it that Freshet uses. Its own declarations are thousands of files, which
// every type check would have to read.
import { createRequire } from 'node:module';
import { setImmediate } from 'node:timers/promises';
import { findPackage } from 'freshet';

/** Packages that the client depends on, each after those that it needs itself. */
const LARGE_PARTS = ['basic-types', 'types', 'crypto', 'pki', 'secure-channel'];

export interface StatusCode {
  value: number;
  name: string;
}

export interface DataValue {
  statusCode: StatusCode;
  sourceTimestamp: Date | null;
  serverTimestamp: Date | null;
  value: { dataType: number; arrayType: number; value: unknown };
}

export interface NotificationMessage {
  sequenceNumber: number;
  /** Empty in a keep-alive. An entry has either changes of data, or a change of the subscription's status. */
  notificationData:
    { monitoredItems?: { clientHandle: number; value: DataValue }[] | null; status?: StatusCode }[] | null;
}

type Callback<T> = (error: Error | null, response: T) => void;

export interface Session {
  readNamespaceArray(): Promise<string[]>;
  createSubscription(
    request: object,
  ): Promise<{ subscriptionId: number; revisedPublishingInterval: number; revisedMaxKeepAliveCount: number }>;
  createMonitoredItems(
    request: object,
  ): Promise<{ results: { statusCode: StatusCode; revisedQueueSize: number }[] }>;
  transferSubscriptions(request: object): Promise<{ results: { statusCode: StatusCode }[] }>;
  publish(
    request: object,
    done: Callback<{
      subscriptionId: number;
      notificationMessage: NotificationMessage;
      moreNotifications: boolean;
      availableSequenceNumbers: number[] | null;
    }>,
  ): void;
  republish(request: object, done: Callback<{ notificationMessage: NotificationMessage }>): void;
  close(deleteSubscriptions: boolean): Promise<void>;
}

export interface Client {
  connect(url: string): Promise<void>;
  createSession(identity: object): Promise<Session>;
  reactivateSession(session: Session): Promise<void>;
  disconnect(): Promise<void>;
}

interface ClientPackage {
  OPCUAClient: { create(options: object): Client };
  DataType: Record<number, string>;
  AttributeIds: { Value: number };
  MonitoringMode: { Reporting: number };
  TimestampsToReturn: { Both: number };
  UserTokenType: { Anonymous: number; UserName: number };
}

interface DebugPackage {
  LogLevel: { Emergency: number };
  setLogLevel: (level: number) => void;
}

interface CertificatePackage {
  OPCUACertificateManager: new (options: object) => object;
}

export type Library = ClientPackage & CertificatePackage;

/** Later releases do not run on Node 20. */
export const findLibrary = (): string => findPackage('node-opcua-client', '2.182');

export async function loadLibrary(): Promise<Library> {
  const require = createRequire(findLibrary());
  // The library would print to standard output. Its errors reach the status instead.
  const { setLogLevel, LogLevel } = require('node-opcua-debug') as DebugPackage;
  setLogLevel(LogLevel.Emergency);
  // Loading it all at once would block a small machine for long enough to miss the node's heartbeats.
  for (const part of LARGE_PARTS) {
    require(`node-opcua-${part}`);
    await setImmediate();
  }
  return {
    ...(require(findLibrary()) as ClientPackage),
    // The client takes a certificate manager, but does not export the class.
    ...(require('node-opcua-certificate-manager') as CertificatePackage),
  };
}

export const isGood = ({ value }: StatusCode): boolean => value >>> 30 === 0;
