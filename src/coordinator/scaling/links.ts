// Names the links that hold a region back. A burst also saturates a link for a while, and a forecast may be wrong, so
// it takes two of three signs: the sender finds the link saturated, the placer finds it over capacity, a backlog grows.
import { type Region, taskIdsOf, unitsOf } from '../../api/execution-graph.js';
import type { Member } from '../membership/member.js';
import type { ResourceLoad } from '../placement/forecast.js';
import { figure, percent } from '../figures.js';
import type { Overload } from './overloads.js';

const REMEDY = 'send less over it, or give it more bandwidth';

export function linkOverloadsOf(
  region: Region,
  hostOf: (task: string) => Member | undefined,
  forecast: readonly ResourceLoad[],
  isBehind: boolean,
): Overload[] {
  const links = forecast.filter(({ kind }) => kind === 'link');
  if (links.length === 0 && !isBehind) return [];
  const tasks = new Set(unitsOf(region).flatMap(taskIdsOf));
  const hosts = new Set([...tasks].map((task) => hostOf(task)!));
  const names = new Map([...hosts].map(({ peer, id }) => [peer!.address, id]));
  const predicted = links.flatMap(({ name, share, tasks: senders }): Overload[] => {
    const sender = senders.find((task) => tasks.has(task));
    const message = `${name} is asked for ${percent(share)} of its bandwidth: ${REMEDY}`;
    return sender ? [{ cause: 'link', node: hostOf(sender)!.id, link: name, message }] : [];
  });
  const saturated = [...hosts].flatMap(({ id, report }) =>
    (report?.links ?? []).flatMap(([address, { saturated: isFull, sentMbps }]): Overload[] => {
      const link = `the link from ${id} to ${names.get(address)}`;
      const message = `${link} is full at ${figure(sentMbps)} Mbit/s: ${REMEDY}`;
      return isFull && names.has(address) ? [{ cause: 'link', node: id, link, message }] : [];
    }),
  );
  const confirmed = saturated.filter(({ node }) => isBehind || predicted.some((each) => each.node === node));
  return confirmed.length > 0 || !isBehind ? confirmed : predicted;
}
