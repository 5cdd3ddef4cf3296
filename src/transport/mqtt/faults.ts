// Sorts a connection's errors into transient ones, and fatal ones that a person must put right.
import { codeOf, messageOf } from '../../platform/errors.js';
import type { BrokerSettings } from '../../api/context.js';

/** MQTT 5's reason code for a denial by ACL. */
export const NOT_AUTHORIZED = 135;
/** Reason codes from this one up are failures. */
export const FIRST_FAILURE_CODE = 128;

const UNTRUSTED = /^(CERT_|UNABLE_TO_|INVALID_(CA|PURPOSE)$)|SELF_SIGNED/;
const CLIENT_CERTIFICATE = /ALERT_(.*CERTIFICATE|UNKNOWN_CA|HANDSHAKE_FAILURE)/;

const SOCKET_ERRORS: Record<string, string> = {
  ECONNREFUSED: 'connection refused',
  ECONNRESET: 'connection reset',
  EPIPE: 'connection reset',
  ENOTFOUND: 'no such host',
  EAI_AGAIN: 'its name cannot be looked up',
  EHOSTUNREACH: 'no route to it',
  ENETUNREACH: 'no route to it',
  ETIMEDOUT: 'no answer',
};

/** MQTT's names for the codes of CONNACK that are not fatal. */
const TRANSIENT_REFUSALS: Record<number, string> = {
  3: 'Server unavailable',
  128: 'Unspecified error',
  129: 'Malformed Packet',
  130: 'Protocol Error',
  131: 'Implementation specific error',
  136: 'Server unavailable',
  137: 'Server busy',
  140: 'Bad authentication method',
  149: 'Packet too large',
  151: 'Quota exceeded',
  156: 'Use another server',
  157: 'Server moved',
  159: 'Connection rate exceeded',
};

/** A CONNACK with a code other than 0. */
export class ConnectionRefused extends Error {
  constructor(readonly reason: number) {
    super(`Connection refused: ${TRANSIENT_REFUSALS[reason] ?? `reason code ${reason}`}`);
  }
}

export const isUnsupportedVersion = (error: unknown): boolean =>
  error instanceof ConnectionRefused && (error.reason === 1 || error.reason === 132);

/** Whether the broker closed or reset the connection without a word. */
export const isHangUp = (error: unknown): boolean =>
  error === undefined || ['ECONNRESET', 'EPIPE'].includes(codeOf(error) ?? '');

/** A URL that is safe to print: without its login, or its query, which can hold a token. */
export function redactUrl(url: string): string {
  return url.replace(/\/\/[^/]*@/, '//').replace(/\?.*/s, '');
}

export function describeTransient(error: unknown): string {
  if (error === undefined) return 'it closed the connection';
  return SOCKET_ERRORS[codeOf(error) ?? ''] ?? messageOf(error).split('\n')[0]!;
}

/** One line for a fault that waiting cannot cure, or `undefined` for any other. */
export function describeFatal(error: unknown, url: string, settings: BrokerSettings): string | undefined {
  const cause = error instanceof ConnectionRefused ? refusal(error, settings) : tlsFault(error, settings);
  return cause && `the broker at ${url} ${cause}`;
}

/** Each refusal has one code in MQTT 3.1.1 and another in MQTT 5. */
function refusal(error: ConnectionRefused, settings: BrokerSettings): string | undefined {
  if (isUnsupportedVersion(error))
    return `does not speak MQTT ${settings.protocolVersion === 5 ? '5' : '3.1.1'}`;
  switch (error.reason) {
    case 2:
    case 133:
      return 'refused the client id: give one that it allows, with --client-id or the option "clientId"';
    case 4:
    case 5:
    case 134:
    case NOT_AUTHORIZED:
      return settings.username === undefined
        ? 'wants a user name and password'
        : 'refused the login: wrong user name or password';
    case 138:
      return 'has banned this client';
    default:
      return undefined;
  }
}

function tlsFault(error: unknown, settings: BrokerSettings): string | undefined {
  const code = codeOf(error) ?? '';
  // A TLS alert that arrives during a write has the code EPROTO, and its name only in the message.
  const detail = code === 'EPROTO' ? messageOf(error).toUpperCase().replaceAll(' ', '_') : code;
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') return 'has a certificate for another host name';
  if (code === 'CERT_HAS_EXPIRED' || code === 'CERT_NOT_YET_VALID') {
    return "has a certificate that is out of date, or this machine's clock is wrong";
  }
  if (UNTRUSTED.test(code)) {
    return `has an untrusted certificate (${code}): give the certificate of the CA that signed it`;
  }
  if (CLIENT_CERTIFICATE.test(detail)) {
    return settings.cert ? 'refused the client certificate' : 'wants a client certificate';
  }
  if (detail.includes('WRONG_VERSION_NUMBER')) return 'does not speak TLS on that port';
  return undefined;
}
