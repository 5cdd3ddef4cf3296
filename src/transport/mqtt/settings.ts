import { createHash, randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { codeOf, FreshetError, messageOf, UsageError } from '../../platform/errors.js';
import type { BrokerSettings } from '../../api/context.js';

const SCHEMES = ['mqtt:', 'mqtts:', 'ws:', 'wss:'];

/** A broker as a user describes it: secrets and certificates are named, and not yet read. */
export interface BrokerDescription {
  /** One URL, or several with commas between them. */
  url: string;
  username?: string;
  password?: string;
  passwordFile?: string;
  caFile?: string;
  certFile?: string;
  keyFile?: string;
  protocolVersion?: 4 | 5;
  clientId?: string;
}

/** `unique` tells one connection from the others. The user's client id goes before it, if there is one. */
export const clientIdOn = ({ clientId }: BrokerSettings, unique: string): string =>
  clientId === undefined ? unique : `${clientId}-${unique}`;

export const EMBEDDED_BROKER_ID = 'embedded';

/** Names a broker in stored files. The embedded broker's port may change from one run to the next. */
export function brokerIdOf({ embedded, urls }: BrokerSettings): string {
  if (embedded) return EMBEDDED_BROKER_ID;
  return `freshet${createHash('sha256').update(JSON.stringify(urls)).digest('hex').slice(0, 16)}`;
}

/** For a client with no session to resume. */
export const randomClientId = (settings: BrokerSettings): string =>
  clientIdOn(settings, `freshet${randomBytes(8).toString('hex')}`);

export function clientIdProblem(id: string): string | undefined {
  return /^\P{C}{1,200}$/u.test(id)
    ? undefined
    : 'a client id has 1 to 200 characters, and no control characters';
}

/** Checks a description and reads its files. A login inside a URL is moved out of it. */
export function readBrokerSettings(given: BrokerDescription): BrokerSettings {
  const urls = given.url.split(',').map(parseUrl);
  const login = urls.find((url) => url.username || url.password);
  const settings: BrokerSettings = {
    urls: urls.map((url) => `${url.protocol}//${url.host}${url.pathname.replace(/^\/$/, '')}${url.search}`),
    username: decoded(login?.username) ?? given.username,
    password: decoded(login?.password) ?? readPassword(given.passwordFile) ?? given.password,
    ca: readPem(given.caFile, 'CA certificate'),
    cert: readPem(given.certFile, 'client certificate'),
    key: readPem(given.keyFile, "client certificate's key"),
    protocolVersion: given.protocolVersion,
    clientId: given.clientId,
  };
  const problem = given.clientId !== undefined && clientIdProblem(given.clientId);
  if (problem) throw new UsageError(problem);
  if (settings.password !== undefined && settings.username === undefined) {
    throw new UsageError("the broker's password needs a user name too");
  }
  checkCertificates(settings);
  return settings;
}

function parseUrl(text: string): URL {
  const written = text.includes('://') ? text.trim() : `mqtt://${text.trim()}`;
  const url = URL.canParse(written) ? new URL(written) : undefined;
  if (url?.hostname && SCHEMES.includes(url.protocol) && !url.hash && !url.pathname.includes('@')) return url;
  // The text is not repeated, since it may hold a password.
  throw new UsageError('a broker URL looks like mqtt://host:1883, with mqtt, mqtts, ws or wss');
}

function decoded(text: string | undefined): string | undefined {
  try {
    return text ? decodeURIComponent(text) : undefined;
  } catch {
    throw new UsageError('in a broker URL, write the % of a user name or password as %25');
  }
}

function readText(file: string, what: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    throw new FreshetError(`cannot read the ${what} in ${file} (${codeOf(error) ?? messageOf(error)})`);
  }
}

export function readPassword(file: string | undefined): string | undefined {
  return file === undefined ? undefined : readText(file, 'password').replace(/^\uFEFF|\r?\n$/g, '');
}

function readPem(file: string | undefined, what: string): string | undefined {
  if (file === undefined) return undefined;
  const text = readText(file, what);
  if (!text.includes('-----BEGIN ')) throw new FreshetError(`${file} does not hold a ${what} in PEM form`);
  return text;
}

function checkCertificates({ urls, ca, cert, key }: BrokerSettings): void {
  if (!cert !== !key) throw new UsageError('a client certificate and its key must be given together');
  if (!ca && !cert) return;
  const plain = urls.find((url) => !/^(mqtts|wss):/.test(url));
  if (plain) throw new UsageError('certificates need a broker URL that starts with mqtts:// or wss://');
  try {
    createSecureContext({ ca, cert, key });
  } catch (error) {
    throw new FreshetError(`cannot use the client certificate and key: ${messageOf(error)}`);
  }
}
