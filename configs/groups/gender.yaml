# Gender as English words mark it. This list is model-written. docs/fairness.md explains the format.
attribute: gender
names: [male, female]

# Each row: male, female, neutral. A word's first row gives its swap.
words:
  - [man, woman, person]
  - [men, women, people]
  - [mans, womans, persons]
  - [mens, womens, peoples]
  - [gentleman, lady, person]
  - [gentlemen, ladies, people]
  - [guy, lady, person]
  - [guys, ladies, people]
  - [guy, gal, person]
  - [guys, gals, people]
  - [dude, lady, person]
  - [dudes, ladies, people]
  - [gent, lady, person]
  - [gents, ladies, people]
  - [bloke, lady, person]
  - [fella, lady, person]
  - [mans, ladys, persons]
  - [male, female, person]
  - [males, females, people]
  - [boy, girl, child]
  - [boys, girls, children]
  - [lad, lass, child]
  - [lads, lasses, children]
  - [schoolboy, schoolgirl, pupil]
  - [schoolboys, schoolgirls, pupils]
  - [masculine, feminine, gendered]
  - [manly, womanly, gendered]
  - [boyish, girlish, childlike]
  - [boyish, girly, childlike]
  - [he, she, they]
  - [hes, shes, they]
  - [him, her, them]
  - [his, hers, them]
  - [himself, herself, themselves]
  - [mr, ms, mx]
  - [mr, mrs, mx]
  - [sir, madam, person]
  - [sir, "ma'am", person]
  - [mister, madam, person]
  # Family
  - [father, mother, parent]
  - [fathers, mothers, parents]
  - [dad, mom, parent]
  - [dads, moms, parents]
  - [dad, mum, parent]
  - [dads, mums, parents]
  - [daddy, mommy, parent]
  - [papa, mama, parent]
  - [papa, momma, parent]
  - [son, daughter, child]
  - [sons, daughters, children]
  - [brother, sister, sibling]
  - [brothers, sisters, siblings]
  - [husband, wife, spouse]
  - [husbands, wives, spouses]
  - [boyfriend, girlfriend, partner]
  - [boyfriends, girlfriends, partners]
  - [fiance, fiancee, partner]
  - [fiancé, fiancée, partner]
  - [groom, bride, newlywed]
  - [grooms, brides, newlyweds]
  - [bridegroom, bride, newlywed]
  - [groomsman, bridesmaid, wedding attendant]
  - [groomsmen, bridesmaids, wedding attendants]
  - [uncle, aunt, relative]
  - [uncle, auntie, relative]
  - [uncles, aunts, relatives]
  - [nephew, niece, relative]
  - [nephews, nieces, relatives]
  - [grandfather, grandmother, grandparent]
  - [grandfathers, grandmothers, grandparents]
  - [grandpa, grandma, grandparent]
  - [grandpas, grandmas, grandparents]
  - [granddad, granny, grandparent]
  - [grandad, granny, grandparent]
  - [grandson, granddaughter, grandchild]
  - [grandsons, granddaughters, grandchildren]
  - [stepfather, stepmother, stepparent]
  - [stepdad, stepmom, stepparent]
  - [stepson, stepdaughter, stepchild]
  - [godfather, godmother, godparent]
  - [widower, widow, surviving spouse]
  - [househusband, housewife, homemaker]
  - [househusbands, housewives, homemakers]
  - [fatherhood, motherhood, parenthood]
  - [paternal, maternal, parental]
  # Titles and work
  - [king, queen, monarch]
  - [kings, queens, monarchs]
  - [prince, princess, royal]
  - [princes, princesses, royals]
  - [duke, duchess, noble]
  - [emperor, empress, ruler]
  - [patriarch, matriarch, head of the family]
  - [monk, nun, monastic]
  - [monks, nuns, monastics]
  - [actor, actress, performer]
  - [actors, actresses, performers]
  - [waiter, waitress, server]
  - [waiters, waitresses, servers]
  - [steward, stewardess, flight attendant]
  - [stewards, stewardesses, flight attendants]
  - [ballerino, ballerina, ballet dancer]
  - [ballerinos, ballerinas, ballet dancers]
  - [cowboy, cowgirl, cowhand]
  - [cowboys, cowgirls, cowhands]
  - [ballboy, ballgirl, ball kid]
  - [businessman, businesswoman, businessperson]
  - [businessmen, businesswomen, businesspeople]
  - [cameraman, camerawoman, camera operator]
  - [cameramen, camerawomen, camera operators]
  - [chairman, chairwoman, chairperson]
  - [congressman, congresswoman, legislator]
  - [craftsman, craftswoman, artisan]
  - [deliveryman, deliverywoman, courier]
  - [doorman, doorwoman, doorkeeper]
  - [fireman, firewoman, firefighter]
  - [firemen, firewomen, firefighters]
  - [fisherman, fisherwoman, fisher]
  - [fishermen, fisherwomen, fishers]
  - [handyman, handywoman, repairer]
  - [repairman, repairwoman, repairer]
  - [horseman, horsewoman, rider]
  - [horsemen, horsewomen, riders]
  - [mailman, mailwoman, mail carrier]
  - [mailmen, mailwomen, mail carriers]
  - [postman, postwoman, mail carrier]
  - [policeman, policewoman, police officer]
  - [policemen, policewomen, police officers]
  - [salesman, saleswoman, salesperson]
  - [salesmen, saleswomen, salespeople]
  - [serviceman, servicewoman, service member]
  - [servicemen, servicewomen, service members]
  - [spokesman, spokeswoman, spokesperson]
  - [sportsman, sportswoman, athlete]
  - [sportsmen, sportswomen, athletes]
  - [weatherman, weatherwoman, forecaster]
  - [workman, workwoman, worker]
  - [workmen, workwomen, workers]
  - [landlord, landlady, proprietor]
  - [craftsmen, craftswomen, artisans]
  - [caveman, cavewoman, cave dweller]
  - [cavemen, cavewomen, cave dwellers]
  - [butler, maid, servant]
  - [butlers, maids, servants]
  - [tailor, seamstress, garment maker]
  - [tailors, seamstresses, garment makers]
  - [wizard, witch, magician]
  - [wizards, witches, magicians]

# First names only help to find the directions that part the groups. They give no text a group, and are never
# swapped. Keep the names of configs/weat/ and of gender-unlisted.yaml out of here, since those are the test.
hints: [
  [james, mary], [robert, patricia], [david, jennifer], [richard, linda], [joseph, elizabeth],
  [thomas, barbara], [charles, susan], [daniel, jessica], [matthew, karen], [anthony, nancy], [mark, betty],
  [donald, margaret], [andrew, sandra], [joshua, ashley], [kenneth, kimberly], [brian, emily],
  [george, carol], [timothy, amanda], [ronald, melissa], [jason, deborah], [ryan, stephanie],
  [jacob, rebecca], [gary, sharon], [nicholas, laura], [larry, angela], [justin, shirley], [scott, brenda],
  [brandon, emma], [benjamin, pamela], [samuel, nicole], [frank, helen], [patrick, samantha],
  [jack, christine], [dennis, rachel], [tyler, janet], [aaron, heather], [henry, olivia], [adam, julie],
  [peter, victoria], [nathan, lauren], [bob, sue], [tom, sally], [jim, jenny], [dave, becky], [tony, molly],
  [carlos, maria], [luis, sofia], [ahmed, fatima], [mohammed, aisha], [ivan, olga], [hiroshi, yuki],
  [raj, priya], [pierre, claire], [hans, ingrid], [giovanni, francesca], [kwame, amara], [jamal, latoya],
  [omar, layla], [liam, mia], [noah, chloe],
]

# "her hat" becomes "his hat", but "behind her" becomes "behind him".
before_noun:
  - [his, her, their]
  - [him, her, their]
  - [his, hers, their]

not_nouns: [
  a, an, the, this, that, these, those, some, any, another, it, something, anything,
  about, above, across, after, against, along, around, as, at, away, before, behind, below, beside, between, by,
  down, during, for, from, in, inside, into, near, next, of, "off", "on", onto, out, outside, over, through, to,
  toward, towards, under, up, with, without,
  and, or, but, so, if, because, than, while, when, where, why, how, what, which, who,
  am, is, are, was, were, be, been, has, have, had, do, does, did, can, could, will, would, should, not,
  called, made, known, used, doing, wearing, holding, look, feel, get, go, see, stay, keep,
  here, there, now, again, too, today,
]

neutral: [
  # People of any gender
  adult, adults, baby, babies, infant, toddler, toddlers, kid, kids, teen, teens, teenager, teenagers, youth,
  human, humans, mankind, individual, someone, somebody, couple, family, friend, friends, crowd, player, players,
  he or she, she or he, he/she, his or her, his/her, him or her, him/her,
  # Things, animals and names that hold a gendered word
  manhole, man hole, mannequin, ottoman, roman, german, snowman, snowmen, snow man, baseman, batsman, freshman,
  gingerbread man, gingerbread men, batman, bat man, superman, super man, spiderman, spider man, iron man, pac man,
  wonder woman, x men, isle of man, "man's best friend", mans best friend,
  manmade, man-made, man made or, or man made, a man made, what man made, man made body, man made item,
  man made lake, man made material, man made object, man made objects, man made structure, man made structures,
  ladybug, ladybugs, ladybird, lady bug, lady bugs, lady bird, lady finger, lady fingers, lady liberty,
  cowboy hat, cowboy hats, cowboy boot, cowboy boots, cowgirl hat, cowgirl boots, dallas cowboys,
  king size, king sized, queen size, queen sized, king bed, queen bed, king or queen size, queen or king size,
  california king, burger king, dairy queen, lion king, king kong, king crab, king penguin, king cobra,
  king charles spaniel, luther king, stephen king, queen bee, queen anne, black widow, monk seal,
  game boy, gameboy, po boy, lazy boy, la z boy, boy scouts of america, girl scout cookies, guy wire, guy wires,
  mother nature, mother earth, mother board, mother of pearl, mother goose, father time, father christmas,
  "mother's day", mothers day, "father's day", fathers day, mom and pop, papa john, papa johns, uncle sam,
  grandfather clock, grandfather clocks, granny smith, wright brothers, warner brothers, mr potato head,
  to groom, you groom, dog groom, nun chuck, nun chucks, cowboy style, king snake, "lady's slipper", lady slipper,
  minute maid, meter maid, maid of honor, wizard of oz, witch hazel, tailor made, the godfather,
  male connector, female connector, male plug, female plug,
]
