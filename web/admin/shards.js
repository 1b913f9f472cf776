// Each shard's size and load, the forecast, and what the balancer means to do. In a cluster, the
// nodes too, and who holds each shard.
import {get, send} from '../core/api.js';
import {count, NOTHING, size} from '../core/format.js';
import {say, t} from '../core/language.js';
import {ask} from '../ui/actions.js';
import {chart, INKS} from '../ui/chart.js';
import {h} from '../ui/dom.js';
import {column, table} from '../ui/table.js';
import {badge, button, card, notice, tile} from '../ui/widgets.js';

const STEPS = {
  split: ['计划拆分', 'To split'],
  move: ['计划迁移', 'To move'],
  compact: ['计划压实', 'To compact'],
};

const STATES = {
  moving: ['迁移中', 'Moving'],
  splitting: ['拆分中', 'Splitting'],
  no_standby: ['无备用副本', 'No standby'],
  no_owner: ['无主节点', 'No owner'],
  copying: ['复制中', 'Copying'],
  behind: ['未追平', 'Behind'],
  down: ['离线', 'Down'],
};

/** @param {number | null} perSecond */
const rate = (perSecond) => perSecond?.toFixed(1) ?? NOTHING;

/** Nothing, for one that needs no remark. @param {string | undefined} state */
const stateBadge = (state) =>
  state && state in STATES
    ? [' ', badge(['no_owner', 'down'].includes(state) ? 'bad' : 'warn', say(STATES, state))]
    : null;

/** @param {Row} shard */
const standbysOf = ({standbys}) =>
  standbys.map((/** @type {Row} */ {node, state}) => h('div', '', node, stateBadge(state)));

/** @param {Row} shard */
const lagsOf = ({standbys}) => standbys.map((/** @type {Row} */ {lag}) => h('div', '', count(lag)));

/** @param {Row} node */
function nodeState({up, ready, leader, draining, drained}) {
  return [
    !up && badge('bad', say(STATES, 'down')),
    up && (ready ? badge('good', t('在线', 'Up')) : badge('warn', t('未就绪', 'Not ready'))),
    leader && badge('info', t('协调节点', 'Leader')),
    draining && badge('warn', drained ? t('已排空', 'Drained') : t('排空中', 'Draining')),
  ].map((part) => part && [part, ' ']);
}

/** @param {Row[]} nodes @param {() => void} reload */
function nodeTable(nodes, reload) {
  /** @param {Row} node */
  function drain({name, draining}) {
    const path = `/v1/nodes/${encodeURIComponent(name)}/drain`;
    const text = draining ? t('恢复使用', 'Use again') : t('排空', 'Drain');
    const warning = draining
      ? t(`节点 ${name} 将重新分担分片。`, `Node ${name} takes its share of the shards again.`)
      : t(
          `节点 ${name} 的分片将迁往其他节点，期间照常读写。`,
          `The shards of node ${name} move to the others while they stay in use.`,
        );
    const run = () =>
      (draining ? send('DELETE', path) : send('POST', `${path}?wait=false`)).then(reload);
    return button(text, () => ask(text, h('p', '', warning), run, 'primary'), 'small');
  }
  return table(
    [
      column(t('节点', 'Node'), ({name}) => name, 'main'),
      column(t('状态', 'State'), nodeState),
      column(t('主分片', 'Owns'), ({owned}) => owned, 'number'),
      column(t('全部副本', 'Holds'), ({held}) => held, 'number'),
      column(t('大小', 'Size'), ({bytes}) => size(bytes), 'number'),
      column(t('负载', 'Load'), ({load}) => rate(load), 'number'),
      column(t('写入能力', 'Capacity'), ({capacity}) => count(capacity), 'number'),
      column('', drain, 'actions'),
    ],
    nodes,
    'grid',
  );
}

/** @param {Row[]} shards */
const loadChart = (shards) =>
  chart(t('各分片的负载与预测', 'Load and forecast by shard'), {
    type: 'bar',
    data: {
      labels: shards.map(({id}) => id),
      datasets: [
        {
          type: 'line',
          label: t('下一周期预测', 'Forecast'),
          data: shards.map(({forecast}) => forecast),
          showLine: false,
          pointStyle: 'rectRot',
          pointRadius: 6,
          backgroundColor: INKS.amber,
        },
        {
          label: t('上一周期负载', 'Load'),
          data: shards.map(({load}) => load),
          pointStyle: 'rect',
          backgroundColor: INKS.teal,
        },
      ],
    },
    options: {
      scales: {
        x: {grid: {display: false}},
        y: {min: 0, suggestedMax: 1, ticks: {maxTicksLimit: 6}},
      },
    },
  });

/** @param {Row[]} shards @param {Row | undefined} audit @param {() => void} reload */
function shardTable(shards, audit, reload) {
  const inCluster = Boolean(audit);
  /** @param {Row} shard @param {string} verb @param {string} text */
  function rewrite({id}, verb, text) {
    const warning = t(
      `将重写分片 ${id}，期间照常读写。`,
      `Shard ${id} is rewritten while it stays in use.`,
    );
    const run = () => send('POST', `/v1/shards/${id}/${verb}`, {slow: true}).then(reload);
    return button(text, () => ask(text, h('p', '', warning), run, 'primary'), 'small');
  }
  return table(
    [
      column(t('分片', 'Shard'), ({id}) => id ?? t('审计日志', 'Audit trail'), 'main'),
      column(inCluster ? t('主节点', 'Owner') : t('节点', 'Node'), ({node, state}) => [
        node,
        stateBadge(state),
      ]),
      inCluster && column(t('备用副本', 'Standby'), standbysOf),
      inCluster && column(t('落后条数', 'Lag'), lagsOf, 'number'),
      column(t('记录', 'Records'), ({records}) => count(records), 'number'),
      column(t('大小', 'Size'), ({bytes}) => (bytes ? size(bytes) : NOTHING), 'number'),
      column(t('负载', 'Load'), ({load}) => rate(load), 'number'),
      column(t('预测', 'Forecast'), ({forecast}) => rate(forecast), 'number'),
      column(
        '',
        (shard) =>
          shard.id &&
          shard.node && [
            rewrite(shard, 'split', t('拆分', 'Split')),
            rewrite(shard, 'compact', t('压实', 'Compact')),
          ],
        'actions',
      ),
    ],
    audit ? [...shards, audit] : shards,
    'grid',
  );
}

/** @param {() => void} reload */
export async function shardsView(reload) {
  const reply = await get('/v1/shards');
  /** @type {Record<string, Row[]>} */
  const {shards, plan, nodes} = reply;
  const {audit, settled} = reply;
  const unowned = shards.filter(({node}) => !node).length;
  const partly = unowned ? t('不含无主节点的分片', 'Without the shards that have no owner') : null;
  /** @param {string} member */
  const sum = (member) => shards.reduce((total, shard) => total + shard[member], 0);
  return [
    h(
      'div',
      'tiles',
      tile(t('记录', 'Records'), count(sum('records')), partly),
      tile(t('占用磁盘', 'On disk'), size(sum('bytes')), partly),
      tile(t('分片', 'Shards'), shards.length),
      tile(t('每秒读写', 'Reads and writes a second'), sum('load').toFixed(1)),
    ),
    settled === false &&
      notice(
        'warn',
        t('集群尚未稳定', 'The cluster has not settled'),
        h('p', '', t('有节点离线，或分片正在迁移。', 'A node is away, or shards are moving.')),
      ),
    plan.map(({action, shard, node, reason}) =>
      notice(
        'info',
        `${say(STEPS, action)} ${shard}${node ? ` → ${node}` : ''}`,
        h('p', '', reason),
      ),
    ),
    nodes && card(t('节点', 'Nodes'), nodeTable(nodes, reload)),
    card(
      [
        t('每秒读写与预测', 'Load and forecast, a second'),
        button(t('刷新', 'Refresh'), reload, 'small'),
      ],
      loadChart(shards),
    ),
    card(null, shardTable(shards, audit, reload)),
  ];
}
