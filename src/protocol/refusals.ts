import type { Refusal } from '../transport/endpoint.js';

/** Describes a refused message for the user. A late or repeated message is ordinary, and has no description. */
export function explainRefusal({ fault, address }: Refusal): string | undefined {
  switch (fault) {
    case 'signature':
      return `refused a message from ${address}: it has a different cluster key, or the message was altered`;
    case 'version':
      return `refused a message from ${address}: it runs an incompatible version of Freshet`;
    case 'malformed':
      return "refused a message that is not Freshet's";
    case 'replay':
      return undefined;
  }
}
