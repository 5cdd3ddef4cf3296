// The plan that `run` would start with, worked out with no node running. Every node is taken to be like this machine.
import { resolve } from 'node:path';
import { allot, unitsOn } from '../../coordinator/allotment.js';
import { checkTags } from '../../coordinator/cluster.js';
import { LogAssignments } from '../../coordinator/log-assignments.js';
import { Member } from '../../coordinator/member.js';
import { CostModel } from '../../coordinator/placement/cost-model.js';
import { type Forecast, forecast } from '../../coordinator/placement/forecast.js';
import { Network } from '../../coordinator/placement/network.js';
import { checkPins, pinOf, type Pins } from '../../coordinator/placement/pins.js';
import type { PlacementRequest } from '../../coordinator/placement/placer.js';
import { problemOf } from '../../coordinator/placement/problem.js';
import { requestFor } from '../../coordinator/placement/request.js';
import { siteOf } from '../../coordinator/placement/site.js';
import { roundRobin, type Solution, solve, type Solver } from '../../coordinator/placement/strategy.js';
import { seated, workflowOf } from '../../coordinator/placement/workflow.js';
import { ResourceMonitor } from '../../worker/resources/monitor.js';
import type { Problem } from '../../planner/problem.js';
import { FreshetError } from '../../platform/errors.js';
import { VERSION } from '../../platform/installation.js';
import { stderrLogger } from '../../platform/logger.js';
import { startProfiling } from '../../worker/profiling/index.js';
import type { Topology } from '../../api/graph.js';
import { type ClusterFlags, type ClusterSetup, clusterSetupFrom } from '../../server/cluster-file.js';
import { readPlacementFile } from '../../server/placement-file.js';
import { readTopology } from '../topology-file.js';

export interface RehearsalFlags extends ClusterFlags {
  dataDir: string;
  rate?: number;
  placement?: string;
}

export interface Rehearsal extends Solution {
  topology: Topology;
  problem: Problem;
  forecast: Forecast;
}

/** With no `solver`, tasks are dealt out in turn. */
export async function rehearse(file: string, flags: RehearsalFlags, solver?: Solver): Promise<Rehearsal> {
  const { topology, bundle } = await readTopology(file);
  const layout = clusterSetupFrom(flags, topology);
  const request = await requestOn(topology, layout);
  const pins: Pins =
    flags.placement === undefined ? new Map() : readPlacementFile(flags.placement, topology, layout.nodes);
  checkPins(pins, request);

  const monitor = new ResourceMonitor();
  const [deviceType, { cpu, memory }] = [monitor.deviceType(), monitor.sample()];
  const machine = { cores: cpu.limit, memoryBytes: memory.limit };
  const sites = new Map(
    request.nodes.map((member, index) => {
      member.hello = { id: member.id, tags: [], pid: 0, version: VERSION, deviceType, machine, settings: {} };
      return [member, { ...siteOf(member, false), local: !layout.nodes[index]!.remote }];
    }),
  );

  const warn = (message: string): void => stderrLogger()('warn', message);
  const { findings, done } = startProfiling({ bundle, dataDir: resolve(flags.dataDir), deviceType, warn });
  await done;
  if (findings.steps.size === 0 && !topology.simulate) {
    warn(`"${topology.name}" has no simulator and no profile, so its steps are taken to be cheap`);
  }
  const costs = new CostModel(topology, flags.rate);
  costs.addProfile(deviceType, findings);

  const tasks = workflowOf({
    topology,
    units: request.units,
    costs,
    sitesFor(unit, task) {
      const pin = pinOf(pins, unit, task);
      return request.allowed
        .get(unit.id)!
        .flatMap((node) => ((pin ?? node.id) === node.id ? sites.get(node)! : []));
    },
  });
  const network = new Network(layout.links);
  const { locations, plan } = solver ? await solve(tasks, network, solver) : roundRobin(tasks);
  for (const task of tasks) {
    const seat = locations.get(task.id)!;
    seat.implementation = seated(task, seat).choice.implementation;
  }
  const problem = problemOf(tasks, network, { locations });
  return {
    topology,
    locations,
    plan,
    problem,
    forecast: forecast(tasks, locations, network, topology.checkpointMs),
  };
}

async function requestOn(topology: Topology, { nodes }: ClusterSetup): Promise<PlacementRequest> {
  if (nodes.length === 0) throw new FreshetError('the cluster file lists no node to plan for');
  checkTags(topology, nodes, false);
  // A remote node would be waited for, so each stands in as a local one.
  const members = nodes.map((spec) => new Member({ ...spec, remote: false }, true));
  const blank = { read: () => Promise.resolve(undefined), write: () => Promise.resolve() };
  const homes = new LogAssignments(
    topology,
    new Map(members.map((member) => [member.id, member])),
    blank,
    () => {},
  );
  const units = unitsOn(topology, members);
  await homes.settle(units);
  return requestFor(topology, allot(topology, units, members, homes), homes, members).request;
}
