// SSTables travel one at a time on a connection of their own, so that no control message waits behind a large file.
import type { SSTableStorage } from '../stores/checkpoints/sstables.js';
import { RpcConnection } from '../transport/rpc.js';
import type { Endpoint, Peer } from '../transport/endpoint.js';

interface SSTablesApi {
  get(name: string): Promise<Uint8Array | undefined>;
  put(table: { name: string; bytes: Uint8Array }): Promise<void>;
}

/** The SSTables in a peer's checkpoint store. It also serves the peer's requests from `own`. */
export class RemoteSSTables implements SSTableStorage {
  private readonly connection: RpcConnection<SSTablesApi>;

  constructor(
    endpoint: Endpoint,
    peer: Peer,
    sessionId: string,
    own: () => Promise<SSTableStorage> | SSTableStorage,
  ) {
    this.connection = new RpcConnection(endpoint, peer, `${sessionId}t`, {
      get: async (name) => (await own()).get(name),
      put: async ({ name, bytes }) => (await own()).put(name, bytes),
    } satisfies SSTablesApi);
  }

  get(name: string): Promise<Uint8Array | undefined> {
    return this.connection.call('get', name);
  }

  put(name: string, bytes: Uint8Array): Promise<void> {
    return this.connection.call('put', { name, bytes });
  }

  close(): void {
    this.connection.close();
  }
}
