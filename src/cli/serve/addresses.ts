import { printJson } from '../output.js';

export interface Addresses {
  pid: number;
  broker: string;
  http: string;
}

export function showAddresses(addresses: Addresses, { json }: { json?: boolean }, howToStop: string): void {
  if (json) return printJson(addresses);
  const { pid, broker, http } = addresses;
  console.log(`Broker     ${broker}\nDashboard  ${http}\nServing, as process ${pid}. ${howToStop}`);
}
