import pytest

from lcm_tui.present.privacy import Privacy

PASSWORD = "Tr0ub4dor-x"
SETTINGS = """
DB_PASS={}
export PGPASSWORD='{}' && psql
MYSQL_PWD={} mysql
API_KEY_PROD={}
SECRET_KEY_BASE = {}
GITHUB_TOKEN_2="{}"
      - REDIS_PASSWORD={}
  password: {}
  - name: DB_PASSWORD\\n    value: {}
spring.datasource.password={}
//registry.example/:_authToken={}
{{"client_secret": "{}"}}
{{\\"password\\":\\"{}\\"}}
<password>{}</password>
Server=db;User Id=sa;Password={};Encrypt=true
postgres://app:{}@db:5432/shop
redis://:{}@cache
https://x.example/a?user=bob&access_token={}&page=2
root:{}@tcp(db:3306)/shop
db.internal:5432:shop:app:{}
*:*:*:postgres:{}
machine api.example login bob password {}
mysql -u root -p{} shop
mysqldump -h db -p'{}' shop
sshpass -p {} ssh host
docker login -u bob -p {} registry
redis-cli -h cache -a {} ping
curl -s -u admin:{} x.test
tool --password {} --verbose
tool --api-key={}
aws configure set aws_secret_access_key {}
Authorization: Basic {}
X-Api-Key: {}
CREATE USER app IDENTIFIED BY '{}';
ALTER ROLE app WITH PASSWORD '{}';
conn = connect(host, passwd='{}')
const apiKey: string = "{}";
dbPassword := "{}"
'secret' => '{}',
os.environ["SERVICE_TOKEN"] = "{}"
os.getenv("DB_PASSWORD", "{}")
const secret = process.env.JWT_SECRET || '{}'
client.setPassword("{}")
requests.get(url, auth=("bob", "{}"))
smtp.login("bob", "{}")
echo {} | sudo -S apt update
echo 'root:{}' | chpasswd
requirepass {}
<add key="DbPassword" value="{}" />
| DB_PASSWORD | {} |
**Password:** {}
if (password === "{}") {{
PASSWORD = \"\"\"{}\"\"\"
new PDO($dsn, 'root', '{}');
bcrypt.hashSync("{}", 10)
ConvertTo-SecureString "{}" -AsPlainText
sqlplus scott/{}@orcl
smbclient //host/share -U bob%{}
rabbitmqctl add_user bob {}
snmpwalk -v2c -c {} host
mosquitto_pub -u bob -P {}
PASS={}
STRIPE_KEY={}
The password for staging is {}.
\x1b[01;31m\x1b[KDB_PASS\x1b[m\x1b[K=\x1b[32m{}\x1b[0m
""".strip("\n").split("\n")


def masked(text):
    return Privacy(has_text=True, is_masked=True).shown(text)


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_password_is_known_by_what_stands_beside_it(setting):
    setting = setting.replace("\\n", "\n")
    assert masked(setting.format(PASSWORD)) == Privacy(has_text=True, is_masked=True).masked(setting.format("[secret]"))
    assert "[secret]" in masked(setting.format(PASSWORD))


@pytest.mark.parametrize("password", ["p@ss/w#rd", "opensesame", "8402913377", "k9!a&b;c", "Summer.2026"])
@pytest.mark.parametrize(
    "setting", ["DB_PASS={} ok", "mysql -p{} db", "mysql://a:{}@db/x", "  password: {}", "pw = '{}'", "ENV DB_PASS {}"]
)
def test_a_password_of_any_letters_is_masked_whole(setting, password):
    assert masked(setting.format(password)) == setting.format("[secret]")


@pytest.mark.parametrize(
    "secret",
    [
        "sk-ant-" + "api03-" + "Zq9" * 20,
        "AKIA" + "ABCD1234" * 2,
        "ghp_" + "a1b" * 12,
        "xoxb-" + "1234-5678-abcdef",
        "eyJhbGciOi.eyJzdWIiOi.c2lnbmF0dXJl",
        "q7Xv2LmP9aRt4KzW8nYb3HcJ6sDf",
        "bob.smith+x@mail.example.org",
        "-----BEGIN RSA PRIVATE KEY-----\nMIIEow\nIBAAKC\n-----END RSA PRIVATE KEY-----",
    ],
)
@pytest.mark.parametrize("setting", ["use {} now", '{{"a":"{}"}}', "鍵は {}、"])
def test_a_key_is_known_by_its_shape(secret, setting):
    assert masked(setting.format(secret)) in (setting.format("[secret]"), setting.format("[e-mail]"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/Users/bob/src and /home/bob", "~/src and ~"),
        (r"C:\Users\Bob Smith\src", r"~\src"),
        ("~/.claude/projects/-Users-bob-src/a.jsonl", "~/.claude/projects/-~-src/a.jsonl"),
        ("-H 'Cookie: a=1f2e; sid=9d8c' x.test", "-H 'Cookie: [secret]' x.test"),
        (f"I tried {PASSWORD}, from DB_PASS={PASSWORD}", "I tried [secret], from DB_PASS=[secret]"),
        ("psql postgres://app:Tr0ub…", "psql …"),
        (
            "psql postgres://app:Tr0ub…, or postgres://app:Tr0",
            "psql postgres://app:[secret]…, or postgres://app:[secret]",
        ),
    ],
)
def test_homes_cookies_repeats_and_cut_words_go_too(text, expected):
    assert masked(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "token = self.next_token",
        "LED_PIN=13 SPIN=1000 pin_memory=True exit_code=12345678 COUNTRY_CODE=DE mnemonic = opcode.name",
        "max_tokens=100000, input_tokens: 123456789",
        "password: string; password = form.password; login(password=password)",
        'primary_key: "id", sort_key="created_at"',
        "Use basic authentication, or a bearer token. The password is required.",
        "DB_PASSWORD=${DB_PASSWORD} PASSWORD_FILE=/run/secrets/db PWD=/srv",
        "--- PASS: TestCheckout2 (0.01s), tests_passed=12",
        "docker run -u 1000:1000 -p 5432:5432; mkdir -p out; mysql -P3306 -p shop",
        "git@github.com:a/b.git, npm i a@1.2.3, http://localhost:3000/@vite/client",
        "commit 3f2a9c1b7e4d5a6f8091b2c3d4e5f60718293a4b in src/components/UserProfileCard2/index.tsx",
        "func TestFetchPackV1ClosesBodyOnDecodeError(t *testing.T); if (token === 'number') X_TOKEN: my-token-here",
        "src/pages/home/index.tsx and task-runner-config-for-v2",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert masked(text) == text


@pytest.mark.parametrize(
    ("setting", "secret"),
    [
        *((name, "4821") for name in ["ADMIN_PIN={}", '"simPin": "{}"', "pin_code = {}", "My PIN is {}.", "CVV={}"]),
        ("DOOR_PASSCODE={}", "4821"),
        ("TOTP_SEED={}", "JBSWY3DPEHPK3PXP"),
        ("HASH_PEPPER={}", "k3x9q2m7"),
        ("RECOVERY_CODE={}", "4f2a-9c1b"),
        ('MNEMONIC="{}"', "wolf apple chair " * 3 + "river stone lamp"),
    ],
)
def test_pins_and_other_codes_are_secrets(setting, secret):
    assert masked(setting.format(secret)) == setting.format("[secret]")
