import type { Addresses } from '../../server/detach.js';
import { printJson } from '../output.js';

export function showAddresses(addresses: Addresses, { json }: { json?: boolean }, howToStop: string): void {
  if (json) return printJson(addresses);
  const { pid, broker, http } = addresses;
  console.log(`Broker     ${broker}\nDashboard  ${http}\nServing, as process ${pid}. ${howToStop}`);
}
