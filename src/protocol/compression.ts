import type { Peer } from '../transport/endpoint.js';
import { remoteNodeAddress } from './membership.js';

/** How a node compresses what it sends, unless it is told to compress all. A remote node's uplink may be metered. */
export const compressionFrom = (node: string, { address }: Peer): Peer['compress'] =>
  address === remoteNodeAddress(node) && 'whileQuiet';
