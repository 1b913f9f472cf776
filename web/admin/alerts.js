// What the server needs an operator to see to.
import {get} from '../core/api.js';
import {when} from '../core/format.js';
import {say, t} from '../core/language.js';
import {h} from '../ui/dom.js';
import {aside, card, empty, notice} from '../ui/widgets.js';

const ALERTS = {
  writes_stopped: ['已停止写入', 'Writes have stopped'],
  checkpoints_failing: ['检查点写入失败', 'Checkpoints are failing'],
  requests_failing: ['请求频繁出错', 'Requests are failing'],
  disk_nearly_full: ['磁盘将满', 'The disk is nearly full'],
  nats_unreachable: ['无法连接 NATS', 'NATS is out of reach'],
  nats_unsynced: ['NATS 未确认逐条落盘', 'NATS is not confirmed to sync'],
  replica_set_aside: ['有副本被搁置，等待恢复', 'A replica was set aside'],
  shard_without_owner: ['有分片没有主节点', 'A shard has no owner'],
  shard_without_standby: ['有分片没有备用副本', 'A shard has no standby'],
  node_down: ['有节点离线', 'A node is down'],
  disk_filling: ['磁盘占用增长过快', 'The disk is filling'],
  memory_low: ['内存不足', 'Memory is low'],
  overload: ['负载过高', 'The server is overloaded'],
  overload_forecast: ['预计负载过高', 'Overload is forecast'],
  ledger_behind: ['台账副本未能更新', 'A copy of the ledger is behind'],
  backup_overdue: ['备份逾期', 'A backup is overdue'],
};

export async function alertsView() {
  /** @type {Record<string, Row[]>} */
  const {alerts} = await get('/v1/alerts');
  if (!alerts.length) {
    return card(
      null,
      empty(
        t('一切正常', 'All is well'),
        h(
          'p',
          '',
          t(
            '磁盘、内存、负载或备份出现问题时，会显示在这里。',
            'Trouble with the disk, memory, load or backups would show here.',
          ),
        ),
      ),
    );
  }
  return alerts.map(({name, severity, message, hint, since}) => {
    const isCritical = severity === 'critical';
    return notice(
      isCritical ? 'bad' : 'warn',
      [isCritical ? t('严重：', 'Critical: ') : t('警告：', 'Warning: '), say(ALERTS, name)],
      h('p', '', message + t('。', '. ') + hint),
      aside(t(`自 ${when(since)}`, `Since ${when(since)}`)),
    );
  });
}
