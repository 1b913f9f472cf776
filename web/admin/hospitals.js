// The register of hospitals: their codes, names and aliases.
import {send} from '../core/api.js';
import {count, counted, listed, NOTHING} from '../core/format.js';
import {t} from '../core/language.js';
import {hospitalChoices, hospitalName, refreshHospitals, session} from '../core/session.js';
import {ask, toast} from '../ui/actions.js';
import {h} from '../ui/dom.js';
import {column, table} from '../ui/table.js';
import {button, card, empty, input, labelled, select} from '../ui/widgets.js';

/** @param {string} hospital */
const pathOf = (hospital) => `/v1/hospitals/${encodeURIComponent(hospital)}`;

/** @param {string} hospital */
const joinPath = (hospital) => `${pathOf(hospital)}/join`;

/** @param {Row} entry empty for a new hospital @param {() => void} reload */
const askToRegister = ({hospital, code, name}, reload) =>
  ask(
    t('保存机构', 'Save the hospital'),
    [
      labelled(t('名称', 'Name'), input({name: 'name', value: name, required: true})),
      labelled(t('机构代码', 'Code'), input({name: 'code', value: code})),
      labelled(t('添加别名', 'Another alias'), input({name: 'alias'})),
    ],
    ({alias, ...texts}) =>
      send(hospital ? 'PUT' : 'POST', hospital ? pathOf(hospital) : '/v1/hospitals', {
        json: {...texts, aliases: alias ? [alias] : []},
      }).then(reload),
    'primary',
  );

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
      labelled(
        t('并入', 'Into'),
        select(
          'into',
          hospitalChoices().filter(([other]) => other !== hospital),
        ),
      ),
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

/** @param {() => void} reload */
export async function hospitalsView(reload) {
  await refreshHospitals();
  const {hospitals} = session;
  const add = button(t('添加机构', 'Add a hospital'), () => askToRegister({}, reload), 'primary');
  return card(
    [t('机构', 'Hospitals'), add],
    hospitals.length
      ? table(
          [
            column(t('名称', 'Name'), ({hospital}) => hospitalName(hospital), 'main'),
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
                hospitals.length > 1 &&
                  button(t('合并', 'Join'), () => askToJoin(entry, reload), 'small'),
              ],
              'actions',
            ),
          ],
          hospitals,
        )
      : empty(t('还没有机构', 'There are no hospitals yet')),
  );
}
