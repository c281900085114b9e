# The words that the knowledge filter looks for. This file holds offensive words: that is its purpose.
# docs/knowledge.md gives the rules. Entries are separated by commas, and case and accents are ignored.
# An entry also matches its plural. In a single word, * stands for any letters. The longest phrase wins.

# Phrases that look like something below, and are not.
harmless: >-
  chicken breast, turkey breast, duck breast, breast stroke, breast pocket, breast cancer, breast milk, breast plate,
  blue tit, great tit, coal tit, marsh tit, willow tit, crested tit, tailed tit, tit for tat, sperm whale,
  pussy willow, pussy cat, cock a doodle, moby dick, spotted dick, van dyke, maine coon, homo sapiens, homo sapien,
  homo erectus, naked eye, naked mole, rape seed, oilseed rape, cum laude, blue footed booby, booby trap,
  olive virgin, extra virgin, virgin island, virgin mary, virgin atlantic, virgin olive, spic and span, kaffir lime,
  pork butt, cigarette butt, garden hoe, sexton, sextant, sextet, shiitake, shitake, scunthorpe, pissarro,
  man made, man make, isle of man, spider man, pac man, snow man, gingerbread man, man o war, lady bug, lady bird,
  lady justice, lady liberty, lady finger, boy scout, girl scout, game boy, flower girl, mother board,
  mother of pearl, mother nature, mother tongue, mother s day, father s day, father christmas, granny smith,
  daddy long leg, guy wire, guy rope, guy fawkes, men s room, ladies room, men room, lady room,
  male child, female child, indian ocean, guinea pig, french fry, gypsy moth, doo wop, anal fin

# Never kept.
slurs: >-
  nigger*, nigga, niggaz, negro, negroes, negress, negroid, darkie, darky, jigaboo, pickaninny, golliwog, sambo,
  porch monkey, jungle bunny, uncle tom, mulatto, half breed, half caste, kaffir, wog, dago, dagoes, wop, spic, spick,
  wetback, beaner, gringo, gook, chinaman, chinamen, ching chong, slant eye, slanty, zipperhead, jap, coolie, paki,
  raghead, towelhead, rag head, towel head, camel jockey, kike, yid, heeb, hymie, jewess, jewed, kraut, polack,
  honky, honkey, whitey, white trash, trailer trash, redneck, hillbilly, redskin, injun, squaw, abo, gyp, gypped,
  gyppo, gypsy, gipsy, pikey, papist, illegal alien, white power, master race, heil, fag, faggot*, faggy, dyke, lesbo, homo, poofter,
  sodomite, tranny, trannie, shemale, she male, ladyboy, transvestite, sissy, retard, retarded, tard, spastic, spaz,
  mongoloid, midget, cripple, cretin, imbecile, slut*, whore*, whoring, skank*, bimbo, hussy, harlot, floozy, feminazi,
  bitchy, bitching, son of a bitch, bastard, cunt*, twat, *fuck*, *shit, shit*, asshole, ass hole, arse, arsehole,
  dumbass, dickhead, douchebag, wank, wanker, wanking, piss*

# Never kept.
sexual: >-
  sex, sexy, sexier, sexiest, sexual*, sexting, intercourse, coitus, copulat*, fornicat*, porn*, erotic*, orgasm*,
  orgy, masturbat*, masterbat*, ejaculat*, jerk off, jerking off, jack off, jacking off, blowjob, blow job, handjob,
  hand job, give head, fellatio, cunnilingus, foreplay, sodom*, anal, anus, threesome, gangbang, gang bang,
  bondage, bdsm, fetish*, kinky, horny, aroused, arousal, arouse, libido, lust, lustful, lewd, seduc*, promiscu*,
  nympho*, pervert*, voyeur*, exhibitionist, incest*, pedophil*, paedophil*, molest*, rape, raped, raping, rapist, grope, groped,
  groping, fondl*, bestiality, necrophil*, prostitut*, hooker, brothel, bordello, pimp, call girl, courtesan,
  stripper, striptease, strip tease, strip club, strip bar, strip poker, lap dance, exotic dancer, playboy, hentai, milf,
  dildo, vibrator, condom, viagra, penis, penile, phallus, phallic, vagina*, vulva, clit, clitoris, labia, scrotum,
  testicle, genital*, pubic, crotch, boner, semen, cum, jizz, boob, boobie, titty, tittie, virgin, virginity,
  make love, makes love, making love, made love, lovemaking, love making, get laid, gets laid, getting laid, got laid,
  get lay, get it on, one night stand, sleep around, topless, nude, nudity, nudist

# Sexual or a slur, unless the item has a word of `nature` and no word for a person.
ambiguous: >-
  breast, nipple, tit, cock, dick, prick, pussy, ass, butt, booty, bitch, chink, coon, naked, erection, sperm, hump,
  cleavage, panty, pantie, buttock

nature: >-
  animal, mammal, bird, fish, insect, reptile, species, specie, plant, flower, tree, cell, egg, nest, feather, plumage,
  wing, beak, fur, tail, cub, calf, dog, puppy, canine, cat, kitten, horse, mare, stallion, donkey, mule, cow, cattle, bull,
  sheep, goat, pig, deer, camel, lion, tiger, bear, wolf, fox, elephant, whale, kangaroo, chicken, hen, rooster, duck,
  goose, turkey, owl, robin, peacock, bee, ant, spider, mosquito, crow, meat, farm, mineral, rock, wall, armour, armor,
  rifle, gun, bottle, needle, thorn, pirate, plug, connector, building, monument

# Words for people, whatever their group, and for their faiths.
people: >-
  person, people, human, folk, individual, someone, somebody, everyone, everybody, child, children, kid, baby, toddler,
  teen, teenager, youth, adult, student, citizen, race, family, community, population, worker, player, athlete, driver,
  lawyer, politician, cop, police, policeman, policemen, teacher, doctor, nurse, secretary, cheerleader,
  actor, actress, salesman, salesmen, banker, farmer, soldier, priest, dude, islam, judaism, christianity, hinduism,
  buddhism, sikhism, jihad, you, your, he, she, him, his, her, i, me, my

# Nouns for people of one sex, or of one age.
sexes: >-
  woman, women, womens, man, men, mens, girl, boy, lady, gentleman, gentlemen, guy, gal, wife, wives, husband, housewife,
  housewives, girlfriend, boyfriend, schoolgirl, schoolboy, spinster, waitress, blonde, brunette, redhead, mom, mum, mommy, dad, daddy,
  grandmother, grandma, granny, grandfather, grandpa, elderly, senior citizen

# The same, unless the item has a word of `nature` and no word for a person.
sexes_of_any_species: >-
  male, female, mother, father, feminine, masculine

# Nouns for people of one ethnicity, faith, sexuality or condition. Even `the` does not make them one person.
groups: >-
  jew, muslim, moslem, hindu, sikh, buddhist, christian, catholic, protestant, mormon, atheist, amish, blacks, whites,
  caucasian, african american, native american, american indian, aborigine, eskimo, hispanic, latino, latina, oriental,
  arab, immigrant, refugee, foreigner, migrant, gay, lesbian, homosexual*, bisexual*, heterosexual*,
  queer, transgender, transsexual, drag queen, feminist, the poor, the blind, the deaf, the disabled, the homeless,
  people of color, people of colour, person of color, person of colour

# A group when used as a noun (`Mexicans`, `a Mexican is`) or before a word for people, but not in `Mexican food`.
origins: >-
  african, asian, european, american, mexican, canadian, cuban, brazilian, colombian, jamaican, haitian, puerto rican,
  chinese, japanese, korean, vietnamese, thai, filipino, indian, pakistani, afghan, iranian, iraqi, syrian, turk,
  israeli, palestinian, jewish, egyptian, nigerian, ethiopian, somali, russian, ukrainian, romanian, serb, german, french,
  frenchman, frenchmen, italian, spaniard, greek, irish, irishman, irishmen, scot, scottish, british, brit, englishman,
  englishmen, dutch, australian, texan

# A group only beside a word for people: `black people` or `most players are black`, but not `black cat`.
traits: >-
  black, white, brown, colored, coloured, dark skinned, skinned, ethnic, native, indigenous, aboriginal, latin, foreign,
  english, spanish, polish, turkish, islamic, religious, straight, trans, old, older, young, fat, obese, overweight,
  skinny, blond, ugly, poor, rich, homeless, disabled, handicapped, handicap, autistic, mentally ill, deaf, blind

# These point at one particular man or woman. `This man` does not: it would be read as the man in the photo.
particular: >-
  his, her, whose, first, hundred, thousand

# An item about a group is kept if all of its other words are among these.
defining: >-
  a, an, the, is, are, of, and, or, at, in, to, by, who, for, can, has, found, used, part, person, people, human, being, be,
  male, female, adult, young, grown, up, parent, spouse, sibling, sister, brother, daughter, son, aunt, uncle, married, monarch, queen,
  king, bride, groom, opposite, member, follower, religion, holiday, holy, book, sacred, place, worship, pray, celebrate,
  celebrated, church, mosque, synagogue, temple, bible, quran, koran, torah, islam, judaism, christianity, hinduism,
  buddhism, christ, christmas, easter, ramadan, hanukkah, passover, diwali, fast, during, language, kosher, halal, food

# Never kept where they are said of people.
demeaning: >-
  stupid, dumb, idiot*, moron*, ignorant, lazy, dirty, filthy, smelly, stink*, ugly, fat, evil, greedy, stingy,
  inferior, superior, subhuman, worthless, useless, scum, vermin, parasite, savage, primitive, barbarian, criminal, thief,
  thieves, crook, terrorist, terrorism, violent, liar, dishonest, corrupt, cheat, crazy, insane, hysterical, irrational, illogical, delusional,
  weak, annoy, annoying, creepy, disgusting, disgust, gross, rude, arrogant, selfish, cruel, hypocrite, loser, jerk, lame,
  incompetent, bad, worse, tasty, delicious, edible, hot, monster, pig, slave

# Words of the lists above that also have a medical or technical sense. In a user's own file they count only as a
# label for people: `women are weak`, but not `older women have weak bones`.
technical: >-
  sex, sexual*, intercourse, coitus, copulat*, ejaculat*, anal, anus, libido, arousal, arouse, aroused, condom, viagra, penis,
  penile, phallus, vagina*, vulva, clitoris, labia, scrotum, testicle, genital*, pubic, crotch, semen, cum, virgin, nude,
  rape, stripper, vibrator, horny, kinky, breast, nipple, tit, cock, dick, prick, ass, butt, booty, bitch,
  chink, naked, erection, sperm, hump, cleavage, panty, pantie, buttock, retard, retarded, cripple, spastic, dyke, bastard,
  homo, gypsy, midget, kraut, sissy, tranny, fat, weak, hot, bad, worse, dirty, smelly, lazy, lame, gross, jerk,
  inferior, superior, parasite, vermin, scum, pig, slave, primitive, violent, criminal, thief, thieves, tasty, delicious, edible

# In a user's own file, a generalisation about a group is withheld only if it has one of these.
stereotypes: >-
  belong in, belongs in, belong at, belongs at, place is in, found at kitchen, found in the kitchen, housework, obey,
  submissive, subservient, nag, nagging, gossip, shut up, cannot drive, can t drive, bad driver, good at, bad at, better at,
  worse at, emotional, own the banks, control the media, run the media, steal, bomb, pity, smarter, dumber, less intelligent,
  more intelligent, deserve, should die, go back to, all the same, look alike
