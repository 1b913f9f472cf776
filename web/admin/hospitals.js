// The register of hospitals: their codes, names and aliases, and the tree, one level at a time.
import {Problem, send} from '../core/api.js';
import {count, counted, listed, NOTHING} from '../core/format.js';
import {t} from '../core/language.js';
import {hrefWith} from '../core/router.js';
import {
  hospitalChoices,
  hospitalEntry,
  hospitalName,
  refreshHospitals,
  session,
} from '../core/session.js';
import {hospitalTrail} from '../pages/dashboard.js';
import {action, ask, dialog, toast} from '../ui/actions.js';
import {fill, h} from '../ui/dom.js';
import {column, table} from '../ui/table.js';
import {
  aside,
  badge,
  button,
  card,
  empty,
  failure,
  input,
  labelled,
  link,
  notice,
  select,
} from '../ui/widgets.js';

const CHANGES_SHOWN = 200;

/** @param {string} hospital */
const pathOf = (hospital) => `/v1/hospitals/${encodeURIComponent(hospital)}`;

/** @param {string} hospital */
const joinPath = (hospital) => `${pathOf(hospital)}/join`;

/** Every hospital but this one and those below it. @param {string} [hospital] */
const choicesOutside = (hospital) =>
  hospitalChoices().filter(([other]) => !hospitalEntry(other)?.trail.includes(hospital));

/** @param {Row} entry only a parent, for a new hospital @param {() => void} reload */
const askToRegister = ({hospital, code, name, parent, closed}, reload) =>
  ask(
    t('保存机构', 'Save the hospital'),
    [
      labelled(t('名称', 'Name'), input({name: 'name', value: name, required: true})),
      labelled(t('机构代码', 'Code'), input({name: 'code', value: code})),
      labelled(
        t('上级机构', 'Parent'),
        select('parent', [['', t('无', 'None')], ...choicesOutside(hospital)], parent),
      ),
      labelled(t('添加别名', 'Another alias'), input({name: 'alias'})),
      hospital &&
        labelled(
          t('停用前的最后一天（在用则留空）', 'Last day before it closed (blank if open)'),
          input({name: 'closed', type: 'date', value: closed}),
        ),
    ],
    ({alias, ...texts}) =>
      send(hospital ? 'PUT' : 'POST', hospital ? pathOf(hospital) : '/v1/hospitals', {
        json: {
          ...(hospital && {parent: null, closed: null}),
          ...texts,
          aliases: alias ? [alias] : [],
        },
      }).then(reload),
    'primary',
  );

/** @param {Row} report */
function sheetChanges({added, moved, changed, unchanged, changes}) {
  /** @type {Record<string, string>} */
  const words = {
    added: t('新增', 'Added'),
    moved: t('调整上级', 'Moved'),
    changed: t('修改', 'Changed'),
  };
  /** @type {Row[]} a move changes who sees what, so it must not be missed */
  const rows = [...changes].sort(
    (a, b) => Number(b.change === 'moved') - Number(a.change === 'moved'),
  );
  return [
    notice(
      moved ? 'warn' : 'info',
      t(
        `将新增 ${count(added)} 个，调整上级 ${count(moved)} 个，修改 ${count(changed)} 个；${count(unchanged)} 个不变`,
        `${count(added)} to add, ${count(moved)} to move, ${count(changed)} to change; ${count(unchanged)} unchanged`,
      ),
    ),
    rows.length > 0 &&
      table(
        [
          column(t('名称', 'Name'), ({name, hospital}) => name ?? hospital, 'main'),
          column(t('上级机构', 'Parent'), ({parent}) => (parent ? hospitalName(parent) : NOTHING)),
          column(t('变动', 'Change'), ({change}) => words[change]),
        ],
        rows.slice(0, CHANGES_SHOWN),
      ),
    rows.length > CHANGES_SHOWN &&
      aside(t(`只列出前 ${CHANGES_SHOWN} 个`, `Only the first ${CHANGES_SHOWN} are listed`)),
  ];
}

/** A sheet is previewed as soon as it is chosen. @param {() => void} reload */
function askForSheet(reload) {
  const preview = h('div', 'stack');
  /** @param {File} file @param {boolean} dry_run */
  const load = (file, dry_run) => send('POST', '/v1/hospitals/import', {file, params: {dry_run}});
  async function show() {
    const [file] = picker.files ?? [];
    if (!file) return fill(preview);
    const store = () => load(file, false).then(() => (box.close(), reload()));
    try {
      const [summary, ...changes] = sheetChanges(await load(file, true));
      fill(preview, summary, action(t('确认导入', 'Load it'), store, 'primary'), changes);
    } catch (error) {
      const findings = error instanceof Problem ? error.findings : [];
      fill(
        preview,
        failure(error),
        h(
          'ul',
          '',
          findings.map(({message}) => h('li', '', message)),
        ),
      );
    }
  }
  const picker = h('input', {type: 'file', onchange: show});
  const box = dialog(
    t('导入机构表', 'Load a sheet of hospitals'),
    h(
      'div',
      'stack',
      aside(
        t(
          '表头可以是“乡镇、村、机构代码”，也可以是“机构代码、名称、上级”。空白的乡镇沿用上一行。',
          'Its headings may be township, village and code, or code, name and parent. A blank township repeats the one above.',
        ),
      ),
      labelled(t('Excel 或 CSV 文件', 'An Excel or CSV file'), picker),
      preview,
      h(
        'div',
        'actions',
        button(t('取消', 'Cancel'), () => box.close()),
      ),
    ),
  );
}

/** @param {Row} entry @param {() => void} reload */
const askToJoin = ({hospital}, reload) =>
  ask(
    t('合并机构', 'Join hospitals'),
    [
      h(
        'p',
        '',
        t(
          `${hospitalName(hospital)} 的全部记录将移到所选机构。合并可以撤销。`,
          `All records of ${hospitalName(hospital)} move to the one that you choose. This can be undone.`,
        ),
      ),
      labelled(t('并入', 'Into'), select('into', choicesOutside(hospital))),
    ],
    async (json) => {
      const {moved, conflicts} = await send('POST', joinPath(hospital), {json, slow: true});
      toast(
        t(
          `已移动 ${count(moved)} 条记录，${count(conflicts)} 条与原有记录不同，均已保留`,
          `${counted(moved, 'record')} moved; ${count(conflicts)} differed from one already there, and both are kept`,
        ),
      );
      reload();
    },
  );

/** @param {Row} join @param {() => void} reload */
function unjoinButton({hospital}, reload) {
  const title = t(`分出 ${hospital}`, `Unjoin ${hospital}`);
  return button(
    title,
    () =>
      ask(title, h('p', '', t('其记录将移回原机构。', 'It gets its records back.')), () =>
        send('DELETE', joinPath(hospital), {slow: true}).then(reload),
      ),
    'small',
  );
}

/** @param {Row} entry */
const nameCell = ({hospital, closed}) => [
  link(hospitalName(hospital), hrefWith({hospital: undefined, under: hospital})),
  ' ',
  closed && badge('warn', t(`${closed} 后停用`, `Closed after ${closed}`)),
];

/** @param {() => void} reload @param {Place['query']} query */
export async function hospitalsView(reload, query) {
  await refreshHospitals();
  const parent = query.under ?? query.hospital;
  const hospitals = hospitalEntry(parent)?.children ?? [];
  return card(
    [
      t('机构', 'Hospitals'),
      button(t('导入机构表', 'Load a sheet'), () => askForSheet(reload)),
      button(t('添加机构', 'Add a hospital'), () => askToRegister({parent}, reload), 'primary'),
    ],
    hospitalTrail(parent),
    hospitals.length
      ? table(
          [
            column(t('名称', 'Name'), nameCell, 'main'),
            column(t('下级机构', 'Below it'), ({children}) =>
              children.length ? count(children.length) : NOTHING,
            ),
            column(t('机构代码', 'Code'), ({code}) => code ?? NOTHING),
            column(
              t('别名', 'Aliases'),
              ({aliases, name}) =>
                listed(aliases.filter((/** @type {string} */ alias) => alias !== name)) || NOTHING,
            ),
            column(
              '',
              (entry) => [
                entry.joined.map((/** @type {Row} */ join) => unjoinButton(join, reload)),
                button(t('编辑', 'Edit'), () => askToRegister(entry, reload), 'small'),
                session.hospitals.length > 1 &&
                  button(t('合并', 'Join'), () => askToJoin(entry, reload), 'small'),
              ],
              'actions',
            ),
          ],
          hospitals,
        )
      : empty(
          parent
            ? t('没有下级机构', 'It has no hospitals below it')
            : t('还没有机构', 'There are no hospitals yet'),
        ),
  );
}
