// Sorts a connection's errors into those that pass and those that someone must put right.
import { codeOf, messageOf } from '../../platform/errors.js';
import type { BrokerSettings } from '../../api/context.js';

/** MQTT 5's reason code for a denial by ACL. */
export const NOT_AUTHORIZED = 135;
/** The code in MQTT 3.1.1, and the one in MQTT 5. */
export const UNSUPPORTED_VERSION = [1, 132];

const UNTRUSTED = /^(CERT_|UNABLE_TO_|INVALID_(CA|PURPOSE)$)|SELF_SIGNED/;
const CLIENT_CERTIFICATE = /ALERT_(.*CERTIFICATE|UNKNOWN_CA|HANDSHAKE_FAILURE)/;

const PASSING: Record<string, string> = {
  ECONNREFUSED: 'connection refused',
  ECONNRESET: 'connection reset',
  EPIPE: 'connection reset',
  ENOTFOUND: 'no such host',
  EAI_AGAIN: 'its name cannot be looked up',
  EHOSTUNREACH: 'no route to it',
  ENETUNREACH: 'no route to it',
  ETIMEDOUT: 'no answer',
};

/** The reason code of a refusal by the broker. */
export function reasonOf(error: unknown): number | undefined {
  const code = (error as { code?: unknown } | undefined)?.code;
  return typeof code === 'number' ? code : undefined;
}

/** A URL for messages. A query can hold a token. */
export function shown(url: string): string {
  return url.replace(/\/\/[^/]*@/, '//').replace(/\?.*/s, '');
}

export function describePassing(error: unknown): string {
  if (error === undefined) return 'it closed the connection';
  const message = messageOf(error);
  return PASSING[codeOf(error) ?? ''] ?? (/timeout/i.test(message) ? 'no answer' : message.split('\n')[0]!);
}

/** One line for a fault that waiting cannot cure, or `undefined` for any other. */
export function describeFatal(error: unknown, url: string, settings: BrokerSettings): string | undefined {
  const cause = refusal(reasonOf(error), settings) ?? tlsFault(error, settings);
  return cause && `the broker at ${shown(url)} ${cause}`;
}

/** Each refusal has one code in MQTT 3.1.1 and another in MQTT 5. */
function refusal(reason: number | undefined, settings: BrokerSettings): string | undefined {
  if (UNSUPPORTED_VERSION.includes(reason!)) {
    return `does not speak MQTT ${settings.protocolVersion === 5 ? '5' : '3.1.1'}`;
  }
  switch (reason) {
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
  // An alert that is met while writing has the code EPROTO, and its name only in the message.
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
